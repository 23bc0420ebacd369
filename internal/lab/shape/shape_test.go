package shape

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const root = "../../.."

// product parses each file that is linked into pvebox, by its package below internal/.
func product(t *testing.T) map[string][]*ast.File {
	t.Helper()
	packages := map[string][]*ast.File{}
	err := filepath.WalkDir(root+"/internal", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && (entry.Name() == "lab" || entry.Name() == "testdata"):
			return filepath.SkipDir
		case err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		name := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), root+"/internal/")
		packages[name] = append(packages[name], file)
		return err
	})
	if err != nil || len(packages) == 0 {
		t.Fatalf("found %d packages: %v", len(packages), err)
	}
	return packages
}

func imports(files []*ast.File) (paths []string) {
	for _, file := range files {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, path)
		}
	}
	return paths
}

// documented lists the packages in the order of the table in architecture.md.
func documented(t *testing.T) (order []string) {
	t.Helper()
	page, err := os.ReadFile(root + "/docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range regexp.MustCompile("(?m)^\\| (`[^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		order = append(order, strings.FieldsFunc(cell[1], func(r rune) bool { return strings.ContainsRune("`, ", r) })...)
	}
	return order
}

func TestImportsPointDownTheListInTheManual(t *testing.T) {
	order := documented(t)
	for name, files := range product(t) {
		place := slices.Index(order, name)
		if place < 0 {
			t.Errorf("architecture.md does not list %s", name)
		}
		for _, path := range imports(files) {
			if other, ours := strings.CutPrefix(path, "pvebox/internal/"); ours && slices.Index(order, other) < place {
				t.Errorf("%s imports %s, which is not below it", name, other)
			}
		}
	}
}

func TestThePlannerHasNoClockFileNetworkOrLogger(t *testing.T) {
	impure := regexp.MustCompile(`^(context|os|io/fs|io/ioutil|syscall|net|net/http|log|log/slog|(crypto|math)/rand)(/v2|/exec)?$|^pvebox/internal/(transport|tokenfile)$`)
	clocks := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	for name, files := range product(t) {
		if !slices.Contains([]string{"planner", "resource", "plan", "match", "choose"}, strings.Split(name, "/")[0]) {
			continue
		}
		if i := slices.IndexFunc(imports(files), impure.MatchString); i >= 0 {
			t.Errorf("%s imports %s", name, imports(files)[i])
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				use, ok := node.(*ast.SelectorExpr)
				if !ok {
					continue
				}
				if from, ok := use.X.(*ast.Ident); ok && (from.Name == "time" && slices.Contains(clocks, use.Sel.Name) || use.Sel.Name == "Client") {
					t.Errorf("%s uses %s.%s", name, from.Name, use.Sel.Name)
				}
			}
		}
	}
}

func TestNoTypeHasOverFortyMethods(t *testing.T) {
	for name, files := range product(t) {
		methods := map[string]int{}
		for _, file := range files {
			for _, decl := range file.Decls {
				if f, ok := decl.(*ast.FuncDecl); ok && f.Recv != nil {
					methods[receiver(f.Recv.List[0].Type)]++
				}
			}
		}
		for receiver, n := range methods {
			if n > 40 {
				t.Errorf("%s.%s has %d methods; give one of its jobs a type of its own", name, receiver, n)
			}
		}
	}
}

func receiver(expr ast.Expr) string {
	for node := range ast.Preorder(expr) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
