// Package device opens a [kernels.Device] by name.
//
//	auto        the first GPU, or the CPU on a machine that has none
//	cpu         the CPU back end
//	cuda        the first GPU
//	cuda:N      GPU number N, from 0
//	reference   slow and strict float64 loops, for tests
//
// "auto" never settles for the CPU where a GPU is present but unusable: it fails with the remedy.
package device
