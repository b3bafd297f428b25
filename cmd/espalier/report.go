package main

import (
	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/report"
	"github.com/espalier/espalier/cmd/espalier/internal/whole"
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
		if err := whole.Write(*path, gathered.Write); err != nil {
			return err
		}
		result(cmd, "wrote %s", *path)
		return nil
	}
	return cmd
}
