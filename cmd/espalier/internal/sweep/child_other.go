//go:build !linux

package sweep

import "syscall"

// endWithParent has no means here: the runs of a killed sweep go on to their end.
func endWithParent(*syscall.SysProcAttr) {}
