package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dfs/internal/config"
	"dfs/internal/settings"
	"dfs/internal/typed"
)

// countFlag is one of pflag's integer flags, read as people type it. By itself, pflag takes 010 for 8.
type countFlag struct{ pflag.Value }

func (f countFlag) Set(text string) error {
	digits, negative := strings.CutPrefix(text, "-")
	count, err := typed.Count(digits)
	if err != nil {
		return err
	}
	if negative { // the command says what its bounds are
		count = -count
	}
	return f.Value.Set(strconv.FormatInt(count, 10))
}

// useCountFlags makes a countFlag of each integer flag of a command, and of those below it.
func useCountFlags(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind := strings.TrimRight(flag.Value.Type(), "123468"); kind == "int" || kind == "uint" {
			flag.Value = countFlag{flag.Value}
		}
	})
	for _, below := range command.Commands() {
		useCountFlags(below)
	}
}

// foldersFlag is a list of folders, which each use of the flag adds to.
type foldersFlag []string

func (f *foldersFlag) Set(text string) error {
	folders, err := typed.Folders(text)
	*f = append(*f, folders...)
	return err
}

func (f *foldersFlag) String() string { return strings.Join(*f, ",") }
func (f *foldersFlag) Type() string   { return "folders" }

// sizeFlag is a number of bytes, as people type it.
type sizeFlag struct{ config.Size }

func (f *sizeFlag) Set(text string) error {
	bytes, err := typed.Size(text)
	f.Size = config.Size(bytes)
	return err
}

func (f *sizeFlag) String() string { return settings.FormatSize(int64(f.Size)) }
func (f *sizeFlag) Type() string   { return "size" }

// durationFlag is a length of time, which may count days.
type durationFlag struct{ time.Duration }

func (f *durationFlag) Set(text string) (err error) {
	if f.Duration, err = typed.Duration(text); err == nil && f.Duration == 0 {
		return errors.New("it is not a duration above zero, such as 90s, 10m or 7d")
	}
	return err
}

func (f *durationFlag) Type() string { return "duration" }

// momentFlag is a time in the past: how long ago, or a date and time.
type momentFlag struct{ time.Time }

func (f *momentFlag) Set(text string) (err error) {
	var ago durationFlag
	if ago.Set(strings.TrimSuffix(text, " ago")) == nil {
		f.Time = time.Now().Add(-ago.Duration)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", time.DateOnly} {
		if f.Time, err = time.ParseInLocation(layout, text, time.Local); err == nil {
			if unix := time.Unix(0, f.UnixNano()); unix.Equal(f.Time) {
				return nil
			}
		}
	}
	return errors.New(`it is neither a duration such as 10m or 2d, nor a time such as "2030-12-31 23:59"`)
}

func (f *momentFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.DateTime)
}

func (f *momentFlag) Type() string { return "time" }
