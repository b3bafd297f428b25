package main

import "github.com/spf13/cobra"

func newAverageCommand() *cobra.Command { return &cobra.Command{Use: "average", Hidden: true} }
