package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var record = flag.Bool("record", false, "add new exported names to api.txt; none is ever taken out")

func TestExportedAPIIsAsRecorded(t *testing.T) {
	path := filepath.Join(root, "api.txt")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	exported := exportedAPI(t)
	for _, line := range recorded {
		dir, _, _ := strings.Cut(line, ": ")
		if _, err := os.Stat(filepath.Join(root, dir)); err != nil && strings.HasPrefix(dir, "contrib/") {
			continue // A module zip leaves nested modules out.
		}
		if !slices.Contains(exported, line) {
			t.Errorf("removed or changed, which breaks users: %s", line)
		}
	}
	for _, line := range exported {
		switch {
		case slices.Contains(recorded, line):
		case *record:
			recorded = append(recorded, line)
		default:
			t.Errorf("not in api.txt (once it is meant to stay for good, run this test with -record): %s", line)
		}
	}
	if *record {
		slices.Sort(recorded)
		if err := os.WriteFile(path, []byte(strings.Join(recorded, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func exportedAPI(t *testing.T) (lines []string) {
	private := []string{"internal", "testdata", "bench", "conformance"}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (slices.Contains(private, entry.Name()) || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil || file.Name.Name == "main" {
			return err
		}
		dir, err := filepath.Rel(root, filepath.Dir(path))
		for _, decl := range file.Decls {
			for _, line := range describe(decl) {
				lines = append(lines, filepath.ToSlash(dir)+": "+line)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func describe(decl ast.Decl) (lines []string) {
	if fn, ok := decl.(*ast.FuncDecl); ok {
		receiver := strings.Join(typesOf(fn.Recv), "")
		switch {
		case !fn.Name.IsExported():
		case receiver == "":
			lines = append(lines, "func "+fn.Name.Name+signature(fn.Type))
		case ast.IsExported(strings.TrimPrefix(receiver, "*")):
			lines = append(lines, "method ("+receiver+") "+fn.Name.Name+signature(fn.Type))
		}
		return lines
	}
	group := decl.(*ast.GenDecl)
	var repeated *ast.ValueSpec
	for position, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			lines = append(lines, describeType(spec)...)
		case *ast.ValueSpec:
			if spec.Values != nil || group.Tok == token.VAR {
				repeated = spec
			}
			for i, name := range spec.Names {
				if name.IsExported() {
					lines = append(lines, group.Tok.String()+" "+name.Name+describeValue(repeated, i, position))
				}
			}
		}
	}
	return lines
}

// describeValue gives the number of an enumerated constant, which callers may have stored.
func describeValue(spec *ast.ValueSpec, i, position int) (text string) {
	if spec.Type != nil {
		text = " " + typeString(spec.Type)
	}
	if spec.Values != nil && strings.Contains(types.ExprString(spec.Values[i]), "iota") {
		text += " = " + strings.ReplaceAll(types.ExprString(spec.Values[i]), "iota", fmt.Sprint(position))
	}
	return text
}

func describeType(spec *ast.TypeSpec) []string {
	if !spec.Name.IsExported() {
		return nil
	}
	head := "type " + spec.Name.Name + " "
	fields, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{head + typeString(spec.Type)} // An interface is one line, since it may not grow.
	}
	lines := []string{head + "struct"}
	for _, field := range fields.Fields.List {
		if embedded := typeString(field.Type); field.Names == nil && ast.IsExported(embedded[strings.LastIndexAny(embedded, ".*")+1:]) {
			lines = append(lines, head+"struct, embeds "+embedded)
		}
		for _, name := range field.Names {
			if name.IsExported() {
				lines = append(lines, head+"struct, "+name.Name+" "+typeString(field.Type))
			}
		}
	}
	return lines
}

// typeString leaves out the names of parameters, which may change.
func typeString(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.FuncType:
		return "func" + signature(expr)
	case *ast.InterfaceType:
		methods := typesOf(expr.Methods)
		for i, method := range expr.Methods.List {
			if method.Names != nil {
				methods[i] = method.Names[0].Name + strings.TrimPrefix(methods[i], "func")
			}
		}
		slices.Sort(methods)
		return "interface { " + strings.Join(methods, "; ") + " }"
	}
	return types.ExprString(expr)
}

func signature(fn *ast.FuncType) string {
	text := "(" + strings.Join(typesOf(fn.Params), ", ") + ")"
	results := typesOf(fn.Results)
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.Join(append([]string{text}, results...), " ")
}

func typesOf(fields *ast.FieldList) (list []string) {
	if fields == nil {
		return nil
	}
	for _, field := range fields.List {
		for range max(len(field.Names), 1) {
			list = append(list, typeString(field.Type))
		}
	}
	return list
}
