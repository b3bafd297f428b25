// Package dist trains one model on several GPUs or machines.
//
// Each rank is a copy of the same program with a device of its own. Under mpirun or srun, in a build with
// the tag mpi, a program needs this much more:
//
//	world, err := dist.Join(dist.Options{})
//	defer world.Close()
//	dev, err := world.Open("auto")
//	trainer, err := train.New(dev, model, corpus, train.Config{Steps: 10000, Dir: "run", World: world})
//
// Started without a launcher, the same program trains alone. [Local] makes ranks of goroutines instead,
// which needs no MPI. Gradients go between GPUs through NCCL, which is loaded when it is first needed.
//
// A rank that dies, stops or gets stuck ends the run on all the others, with an error that names it. The
// program should then exit with a status that is not 0, on which the launcher ends what is left (srun
// does with --kill-on-bad-exit).
package dist
