package client

// ReplaceInSteps is ReplaceContents at the first feature level.
var ReplaceInSteps = (*Client).replaceInSteps
