package main

import (
	"bytes"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/report"
	"github.com/espalier/espalier/internal/fault"
)

func newReportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "report DIR...",
		Short:   "Chart runs or a sweep in one HTML page, which needs no other file",
		Example: "  espalier report run\n  espalier report dense pruned --out comparison.html",
	}
	path := cmd.Flags().String("out", "report.html", "the page's `FILE`")
	cmd.RunE = func(cmd *cobra.Command, dirs []string) error {
		if len(dirs) == 0 {
			return arguments("DIR")(cmd, dirs)
		}
		if err := checkOutput("--out", *path, "html", "htm"); err != nil {
			return err
		}
		gathered, err := report.Read(dirs)
		if err != nil {
			return err
		}
		for _, warning := range gathered.Warnings {
			note(cmd, "warning: %s", warning)
		}
		var page bytes.Buffer
		if err := gathered.Write(&page); err != nil {
			return err
		}
		if err := renameio.WriteFile(*path, page.Bytes(), 0o666, renameio.WithTempDir(filepath.Dir(*path))); err != nil {
			return fault.Input("--out %s: %w", *path, err)
		}
		result(cmd, "wrote %s", *path)
		return nil
	}
	return cmd
}
