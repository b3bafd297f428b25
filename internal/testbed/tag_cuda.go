//go:build cuda

package testbed

const withCUDA = true
