package sweep

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTasksShareTheCoresAndFailAlone(t *testing.T) {
	threads := make([]int, 5)
	var tasks []*task
	add := func(name string, needs *task, err error) *task {
		index := len(tasks)
		tasks = append(tasks, &task{name: name, needs: needs, work: func(_ context.Context, given int) (string, error) {
			threads[index] = given
			return "", err
		}})
		return tasks[index]
	}
	prefix := add("prefix", nil, nil)
	broken := add("broken", prefix, childError{"it does not fit", 3})
	add("sound", prefix, nil)
	add("its score's", add("its score", broken, nil), nil)
	runTasks(t.Context(), tasks, 2, 8, t.Logf)

	assert.Equal(t, []int{8, 4, 4, 0, 0}, threads)
	failed, found := errors.AsType[Failure](failure(tasks))
	require.True(t, found)
	assert.Equal(t, 3, failed.Status)
	assert.Contains(t, failed.Error(), ":\n  broken\nThe first said: it does not fit")
}
