package pages_test

import (
	"strings"
	"testing"

	"dfs/test/cluster"
)

func TestThePagesShowAndObeyACLs(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Datanodes: 1})
	u := newUploader(t, c)
	c.Shell(`cd $M; mkdir -m 700 team; setfacl -m u:65534:rwx,d:u:7002:rw team
		echo secret > team/barred; chmod 644 team/barred; setfacl -n -m u:65534:- team/barred`)
	if got := u.upload("team/new", "data"); got.status >= 300 {
		t.Fatalf("the upload got %+v", got)
	}
	for page, phrases := range map[string][]string{
		"/files/team":        {"default:user:7002:rw-", "rw-rw----&#43;"},
		"/files/team/barred": {"You may not read this file", "user:7002:rw-", "The mask leaves <code>r--"},
	} {
		body := get(t, u.site+page, u.headers...).body
		for _, phrase := range phrases {
			if !strings.Contains(body, phrase) {
				t.Errorf("%s lacks %q:\n%s", page, phrase, body)
			}
		}
	}
}
