package cuda

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTellsNoGPUFromAnUnusableOne(t *testing.T) {
	card := func(vendor, class string) fstest.MapFS {
		const folder = "sys/bus/pci/devices/0000:01:00.0/"
		return fstest.MapFS{folder + "vendor": {Data: []byte(vendor + "\n")}, folder + "class": {Data: []byte(class + "\n")}}
	}
	for name, c := range map[string]struct {
		root    fstest.MapFS
		present bool
	}{
		"nothing":              {fstest.MapFS{}, false},
		"another maker's card": {card("0x8086", "0x030000"), false},
		"an NVIDIA bridge":     {card("0x10de", "0x060400"), false},
		"a 3D controller":      {card("0x10de", "0x030200"), true},
		"a device file":        {fstest.MapFS{"dev/nvidia3": {}}, true},
		"WSL":                  {fstest.MapFS{"usr/lib/wsl/lib/libcuda.so.1": {}}, true},
	} {
		err := explain(c.root, "the problem", "the remedy")
		assert.ErrorContains(t, err, "the problem", name)
		assert.Equal(t, !c.present, errors.Is(err, ErrNoGPU), name)
		_, unusable := errors.AsType[*UnusableError](err)
		assert.Equal(t, c.present, unusable, name)
	}
}

func TestHiddenDevicesAreNoGPU(t *testing.T) {
	for _, value := range []string{"", "-1"} {
		t.Setenv("CUDA_VISIBLE_DEVICES", value)
		_, err := Devices()
		assert.ErrorIs(t, err, ErrNoGPU)
	}
}

func TestCompilerMustSuitTheDriverAndTheChip(t *testing.T) {
	twelve := &Compiler{Version: Version{12, 9}, architectures: []int{61, 75, 90}}
	thirteen := &Compiler{Version: Version{13, 0}, architectures: []int{75, 90}}
	old, pascal := Device{Capability: 90, Driver: Version{12, 4}}, Device{Capability: 61, Driver: Version{13, 0}}
	for device, reason := range map[Device]string{old: "too new for a driver of CUDA 12.4", pascal: "sm_61"} {
		assert.NoError(t, device.accepts(twelve))
		assert.ErrorContains(t, device.accepts(thirteen), reason)
		assert.Equal(t, 12, device.compilerMajor())
	}
}

func TestExtentsDefaultToOneAndNeverWrap(t *testing.T) {
	extents, err := Dim{X: 5, Z: 2}.extents()
	require.NoError(t, err)
	assert.Equal(t, [3]uint32{5, 1, 2}, extents)
	for _, bad := range []Dim{{X: -1}, {X: 1, Y: 1<<32 + 1}} {
		_, err := bad.extents()
		assert.ErrorContains(t, err, "out of range")
	}
}

func TestArgumentsAreLaidEndToEnd(t *testing.T) {
	type padded struct {
		flag  bool
		count int32
	}
	packed, offsets, err := pack([]any{uint16(0x0102), padded{true, 7}, Pointer(9)})
	require.NoError(t, err)
	assert.Equal(t, []uintptr{0, 2, 10, 18}, offsets)
	assert.Equal(t, []byte{2, 1, 1}, packed[:3])
	assert.Equal(t, []byte{7, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0}, packed[6:])

	for _, bad := range []any{nil, 1, "text", []int32{1}, new(int32), struct{ n [2]int }{}} {
		_, _, err := pack([]any{int32(0), bad})
		assert.ErrorContains(t, err, "argument 1")
	}
}
