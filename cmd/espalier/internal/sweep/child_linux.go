package sweep

import "syscall"

// endWithParent keeps a killed sweep from leaving runs behind, which would lock the next one out.
func endWithParent(child *syscall.SysProcAttr) { child.Pdeathsig = syscall.SIGKILL }
