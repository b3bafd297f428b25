# Each target is a script in scripts/. Tools that the machine lacks go into .tools/.
#
#   CUDA_HOME        a CUDA toolkit or conda prefix to use, rather than look for one
#   CUTLASS_HOME     a folder with include/cute, for the simulator's tests
#   NCCL_HOME        a folder with include/nccl.h, for the test of our calls against it
#   MPI_HOME         the Open MPI to use, rather than that of mpirun
#   ESPALIER_PYTHON  a Python with the peers, rather than install one
#   TEST_FLAGS       more flags for `go test`, such as "-count=1 -v"
#   BENCH_FLAGS      flags for bench/compare.py, such as "--rows tiny --no-compile"

.PHONY: build demo test test-peers test-install bench lint dist gpu-bundle clean

# bin/espalier, with CUDA whenever its headers are there or can be installed, and with MPI if it is there.
build:
	@scripts/build

# Needs no network. It installs CUDA's pieces only where there is a GPU to use them.
demo:
	@scripts/build --if-gpu
	@bin/espalier demo

test:
	@scripts/test $(TEST_FLAGS)

# Comparisons with PyTorch, sacreBLEU and Hugging Face's libraries.
test-peers:
	@scripts/test-peers $(TEST_FLAGS)

# The last commit as an outsider gets it: by `go install`, from the archive, and as a library.
test-install:
	@scripts/test-install

# Our speed on the CPU, in turns with PyTorch's.
bench: build
	@scripts/bench $(BENCH_FLAGS)

lint:
	@scripts/lint

# dist/espalier-OS-ARCH.tar.gz: the command with CUDA, its completions and the manual.
dist:
	@scripts/dist

# dist/gpu-bundle.tar.gz: tests and benchmarks for a GPU host that has no Go and no network.
gpu-bundle:
	@scripts/gpu-bundle

clean:
	rm -rf bin dist .tools
