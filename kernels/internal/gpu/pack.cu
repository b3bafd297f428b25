// Writes each matrix with zeros under its mask, in the operand type.
#include "sweep.cuh"

extern "C" __global__ void __launch_bounds__(sweep_threads) pack(const List<Swept> list) {
  sweep(list, [](const Run &run) {
    float weights[4];
    run.read(run.parameter.values, weights);
    run.repack(weights);
  });
}
