package main

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestATerminalGetsABar(t *testing.T) {
	u := newUser(t)
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, screen.Close()) }()
	require.NoError(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	command := u.command(training + "--out run --steps 10 --log-every 1")
	command.Env, command.Stderr = append(command.Env, "TERM=xterm"), terminal
	require.NoError(t, command.Start())
	require.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // A terminal's end is an error.
	require.NoError(t, command.Wait())
	assert.Regexp(t, `step 1/10  loss [^\n]*% \|`, string(shown))
	assert.NotContains(t, string(shown), "step 5/10  epoch")
	assert.Contains(t, string(shown), "step 10/10  epoch")
}

func TestResultsThatCannotBeWrittenFail(t *testing.T) {
	u := newUser(t)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, full.Close()) }()
	command := u.command("plan")
	command.Stdout = full
	require.Error(t, command.Run())
	assert.Equal(t, statusFailed, command.ProcessState.ExitCode())
}
