package main

import "github.com/spf13/cobra"

func newDataCommand() *cobra.Command { return &cobra.Command{Use: "data", Hidden: true} }
