package testbed

import (
	"os"
	"testing"
)

// Main runs a package's tests.
func Main(m *testing.M) { os.Exit(m.Run()) }

// Devices names the back ends to test.
func Devices() []string { return []string{"reference"} }
