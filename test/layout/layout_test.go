// Package layout checks the rules that keep the code easy to find one's way in.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dfs/internal/require"
)

// sources returns the product's hand-written files, by the folder that they are in.
func sources(t *testing.T) map[string][]*ast.File {
	const top = "../.."
	folders := map[string][]*ast.File{}
	require.OK(t, filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, ".pb.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		folder := path.Dir(strings.TrimPrefix(name, top+"/"))
		folders[folder] = append(folders[folder], file)
		return err
	}))
	if len(folders["nn"]) == 0 {
		t.Fatal("found no sources")
	}
	return folders
}

// siblings returns the two folders, side by side, that hold two packages. It returns
// nothing if one package lies inside the other.
func siblings(a, b string) (string, string) {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(x), len(y)) {
		if x[i] != y[i] {
			return path.Join(x[:i+1]...), path.Join(y[:i+1]...)
		}
	}
	return "", ""
}

func TestNoFolderImportsOneThatImportsIt(t *testing.T) {
	imports := map[string][]string{}
	for folder, files := range sources(t) {
		for _, file := range files {
			for _, spec := range file.Imports {
				name, _ := strconv.Unquote(spec.Path.Value)
				target, own := strings.CutPrefix(name, "dfs/")
				if from, to := siblings(folder, target); own && from != "" && !slices.Contains(imports[from], to) {
					imports[from] = append(imports[from], to)
				}
			}
		}
	}
	var follow func(trail []string)
	follow = func(trail []string) {
		for _, next := range imports[trail[len(trail)-1]] {
			if next == trail[0] {
				t.Fatalf("imports go in a circle: %s", strings.Join(append(trail, next), " -> "))
			}
			if !slices.Contains(trail, next) {
				follow(append(trail, next))
			}
		}
	}
	for folder := range imports {
		follow([]string{folder})
	}
	if above := imports["internal"]; !slices.Equal(above, []string{"rpc"}) {
		t.Errorf("internal imports %v, and may import only rpc", above)
	}
}

// A struct without behaviour, such as a row of a report, may be as wide as it needs.
func TestNoTypeWithMethodsHasTooManyFields(t *testing.T) {
	const most = 20
	for folder, files := range sources(t) {
		fields, methods := map[string]int{}, map[string]int{}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.TypeSpec:
					if structure, ok := node.Type.(*ast.StructType); ok {
						fields[node.Name.Name] = structure.Fields.NumFields()
					}
				case *ast.FuncDecl:
					if node.Recv != nil {
						methods[receiverName(node.Recv.List[0].Type)]++
					}
				}
			}
		}
		for name, count := range fields {
			if count > most && methods[name] > 0 {
				t.Errorf("%s: %s has %d fields: split it into types with one job each", folder, name, count)
			}
		}
	}
}

// Deferred calls also run in a panic. Whoever waits for one can take the crash for success,
// and acknowledge a write or exit with status 0 before the process has died.
func TestNoPanicSignalsThatWorkIsDone(t *testing.T) {
	for folder, files := range sources(t) {
		if strings.HasPrefix(folder, "test/") || folder == "internal/parallel" {
			continue
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.ImportSpec:
					if node.Path.Value == `"golang.org/x/sync/errgroup"` {
						t.Errorf("%s imports errgroup: use internal/parallel", folder)
					}
				case *ast.DeferStmt:
					if types.ExprString(node.Call.Fun) == "close" {
						t.Errorf("%s defers %s: close it after the work", folder, types.ExprString(node.Call))
					}
				}
			}
		}
	}
}

func receiverName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
