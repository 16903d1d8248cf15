package nn

import (
	"context"
	"errors"
)

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error { return errors.ErrUnsupported }
