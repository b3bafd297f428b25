// CuTe's host code needs nothing of the header of this name, which comes only with nvcc.
