// The op of remember.go for a GPU. A thread follows one column through time, so neighbouring threads read
// neighbouring memory and none waits for another.

__device__ void forward(Matrix x, Matrix keep, Matrix state) {
  for (int col = thread_index(); col < x.cols; col += thread_count()) {
    float held = 0.0f;
    for (int t = 0; t < x.rows; t++) {
      held = x(t, col) + keep(t, col) * (held - x(t, col));
      state(t, col) = held;
    }
  }
}

__device__ void backward(Matrix x, Matrix keep, Matrix state, Matrix d_state, Matrix d_x, Matrix d_keep) {
  for (int col = thread_index(); col < x.cols; col += thread_count()) {
    float d_held = 0.0f;
    for (int t = x.rows - 1; t >= 0; t--) {
      const float before = t > 0 ? state(t - 1, col) : 0.0f;
      d_held += d_state(t, col);
      d_x(t, col) = d_held * (1.0f - keep(t, col));
      d_keep(t, col) = d_held * (before - x(t, col));
      d_held *= keep(t, col);
    }
  }
}
