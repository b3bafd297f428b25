package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReportOfRunsFinishedAndNot(t *testing.T) {
	u := newUser(t)
	u.run(training + "--steps 20 --log-every 5 --sparsity 0.5 --out runs/done")
	const name = `runs/<img src=x onerror="alert(1)">`
	require.NoError(t, os.Mkdir(u.path(name), 0o700))
	u.write(name+"/metrics.jsonl", `{"step":1,"loss":5,"valid_bleu":12.5,"valid_</script>":1}`+"\n"+`{"step":2,"loss":null}`+"\n"+`{"step":3,"lo`)

	assert.Contains(t, u.run("report runs runs/done/ --out page.html").stderr, "from line 3")
	page := u.read("page.html")
	for _, part := range []string{
		"Training loss", "Sparsity", "Speed", "Memory", "Validation BLEU", "12.50", "not finite", "2, unfinished",
		"done, 50.0% at step 20", "decoder.1", "&lt;img src=x", "Validation &lt;/script&gt;",
	} {
		assert.Contains(t, page, part)
	}
	assert.NotRegexp(t, `<img|NaN|ZgotmplZ|https?:|20, unfinished|value="3"`, page)

	for line, cause := range map[string]string{
		"report": "DIR is missing", "report absent": "no such file", "report runs/done/checkpoints": "has no metrics.jsonl",
		"report train.src": "the directory of a run", "report runs --out runs/done/model.safetensors": ".html",
	} {
		assert.Contains(t, u.expect(statusBadInput, line, "").stderr, cause)
	}
}
