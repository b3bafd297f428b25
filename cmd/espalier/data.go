package main

import (
	"github.com/spf13/cobra"

	"github.com/espalier/espalier/cmd/espalier/internal/dataset"
)

func newDataCommand() *cobra.Command {
	return newGroup("data", "Download a public corpus",
		newCorpusCommand("multi30k", "Download Multi30k, English and German, and check it", dataset.Multi30k))
}

func newCorpusCommand(name, summary string, corpus dataset.Corpus) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Long: summary + ".\n\n" + corpus.Credit, Args: arguments()}
	dir := cmd.Flags().String("out", name, "the `DIR` for its files")
	cmd.Flags().StringVar(&corpus.Source, "mirror", corpus.Source, "the `URL` of a folder with the same files")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result(cmd, "%s\n", corpus.Credit)
		err := corpus.Fetch(cmd.Context(), *dir, noticesOf(cmd))
		if err == nil {
			result(cmd, "%d files are in %s, and their SHA-256 checksums match; train reads them as they are", len(corpus.Files), *dir)
		}
		return err
	}
	return cmd
}
