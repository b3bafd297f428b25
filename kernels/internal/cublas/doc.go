// Package cublas loads NVIDIA's library at run time, as a yardstick for benchmarks. Nothing is trained
// with it, and building needs none of its files.
package cublas
