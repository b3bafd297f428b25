//go:build !cuda

package testbed

const withCUDA = false
