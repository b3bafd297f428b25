// A list of items of work, such as tensors, passed by value: the twin of list.go.
#pragma once

// Where a block stands in a list.
struct Place {
  int item;    // index into this launch's items
  int block;   // this block, among those of the item
  int blocks;  // how many the item has
};

template <typename T>
struct List {
  static constexpr int capacity = (3840 - 16) / (sizeof(T) + 4) / 2 * 2;

  int count;
  int first_item;   // the items of earlier launches
  int first_block;  // the blocks of earlier launches
  int padding;
  T items[capacity];
  int ends[capacity];  // item i has the blocks from ends[i - 1] up to ends[i]

  __device__ __forceinline__ Place find(int block) const {
    int low = 0;
    int high = count - 1;
    while (low < high) {
      const int middle = (low + high) / 2;
      if (block < ends[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    const int start = low > 0 ? ends[low - 1] : 0;
    return {low, block - start, ends[low] - start};
  }
};
