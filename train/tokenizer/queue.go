package tokenizer

type candidate struct {
	cost  int64
	index int32
}

func (c candidate) before(other candidate) bool {
	return c.cost < other.cost || c.cost == other.cost && c.index < other.index
}

// queue is a binary heap that yields the lowest cost, then the lowest index. container/heap would
// allocate at every push, in the innermost loop of encoding.
type queue []candidate

func (q *queue) push(added candidate) {
	heap := append(*q, added)
	for child := len(heap) - 1; child > 0 && heap[child].before(heap[(child-1)/2]); child = (child - 1) / 2 {
		heap[child], heap[(child-1)/2] = heap[(child-1)/2], heap[child]
	}
	*q = heap
}

func (q *queue) pop() candidate {
	heap, last := *q, len(*q)-1
	top := heap[0]
	heap[0] = heap[last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[parent]) {
			break
		}
		heap[parent], heap[child] = heap[child], heap[parent]
	}
	*q = heap[:last]
	return top
}
