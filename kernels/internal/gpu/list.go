package gpu

import (
	"math"
	"reflect"
)

// listBytes is a list's share of the 4 KB that a kernel's arguments may take. 256 bytes are left
// for the others.
const listBytes = 3840

// A list is as many items of work as one launch can take. They go by value, so that compiling a
// program needs no device memory.
type list struct {
	argument any // the twin of List<T>
	blocks   int // the launch's grid
}

type listHeader struct{ count, firstItem, firstBlock, _ int32 }

// splitList deals items out to as few lists as will hold them. blocks(i) is the number of blocks
// that work on items[i]. T is a struct of sized numbers.
func splitList[T any](p *plan, items []T, blocks func(index int) int) []list {
	header, item, end := reflect.TypeFor[listHeader](), reflect.TypeFor[T](), reflect.TypeFor[int32]()
	capacity := int((listBytes-header.Size())/(item.Size()+end.Size())) / 2 * 2
	twin := reflect.StructOf([]reflect.StructField{
		{Name: "Header", Type: header},
		{Name: "Items", Type: reflect.ArrayOf(capacity, item)},
		{Name: "Ends", Type: reflect.ArrayOf(capacity, end)},
	})

	var lists []list
	firstBlock := 0
	for first := 0; first < len(items); first += capacity {
		count, total := min(capacity, len(items)-first), 0
		value := reflect.New(twin).Elem()
		value.Field(0).Set(reflect.ValueOf(listHeader{count: int32(count), firstItem: int32(first), firstBlock: int32(firstBlock)}))
		reflect.Copy(value.Field(1), reflect.ValueOf(items[first:first+count]))
		for i := range count {
			total += blocks(first + i)
			value.Field(2).Index(i).SetInt(int64(total))
		}
		firstBlock += total
		lists = append(lists, list{value.Interface(), total})
	}
	if firstBlock > math.MaxInt32 {
		p.refuse("its tensors need %d blocks, which is more than a GPU can launch", firstBlock)
	}
	return lists
}
