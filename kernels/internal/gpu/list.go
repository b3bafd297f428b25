package gpu

import (
	"encoding/binary"
	"unsafe"
)

// listBytes is a list's share of the 4 KB that a kernel's arguments may take. 256 bytes are left
// for the others.
const listBytes = 3840

// A list is as many items of work as one launch can take. They go by value, so that compiling a
// program needs no device memory.
type list struct {
	argument []byte // the twin of List<T>
	blocks   int    // the launch's grid
}

// splitList deals items out to as few lists as will hold them. blocks(i) is the number of blocks
// that work on items[i]. T is a struct of sized numbers that starts with an address.
func splitList[T any](p *plan, items []T, blocks func(index int) int) []list {
	const headerBytes, endBytes = 16, 4
	var none T
	itemBytes := int(unsafe.Sizeof(none))
	capacity := (listBytes - headerBytes) / (itemBytes + endBytes) / 2 * 2
	endsAt := headerBytes + capacity*itemBytes

	var lists []list
	for first, firstBlock := 0, 0; first < len(items); first += capacity {
		count := min(capacity, len(items)-first)
		l := list{argument: make([]byte, endsAt+capacity*endBytes)}
		for i := range count {
			item, err := encode(items[first+i])
			if err != nil {
				p.refuse("%v", err)
			}
			copy(l.argument[headerBytes+i*itemBytes:], item)
			l.blocks += blocks(first + i)
			binary.LittleEndian.PutUint32(l.argument[endsAt+i*endBytes:], uint32(l.blocks))
		}
		for i, word := range []int{count, first, firstBlock} {
			binary.LittleEndian.PutUint32(l.argument[4*i:], uint32(word))
		}
		firstBlock += l.blocks
		lists = append(lists, l)
	}
	return lists
}
