package deploy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"dfs/client"
	"dfs/rpc"
)

// Two teams have a directory each, which anyone may read and write. So only the confinement keeps them apart.
func TestAConfinedCertificateStaysInItsTree(t *testing.T) {
	t.Parallel()
	s := newSite(t, "nn1 nn2 nn3 dn1 team1")
	admin := s.Host("nn1")
	admin.Shell(`dfs fs -mkdir -p /teams/maps /teams/mail
		for f in maps/own mail/secret mail/deleted; do echo $f | dfs fs -put - /teams/$f; done
		dfs fs -chmod -R 777 /; dfs fs -rm /teams/mail/deleted
		dfs snapshot create / everything; dfs snapshot create /teams/mail theirs`)
	check(t, s.Client().Symlink(t.Context(), "teams/maps", "/link"))
	for flags, message := range map[string]string{
		"mount --subdir /missing": "no directory", "mount --subdir /teams/maps/own": "not a directory", "mount --subdir /link": `"/teams/maps"`,
		"mount --subdir /": "whole cluster", "mount --subdir=": "needs a directory", "mount --subdir /.snapshot/everything": "live tree",
		"admin --subdir /teams": "only a mount or a user",
	} {
		s.refuses("nn1", "dfs invite "+flags, message)
	}
	s.Host("team1").Shell(`ssh nn1 dfs invite mount --subdir /teams/maps/ | dfs join
		ssh nn1 dfs invite user ann --uid 1001 --subdir teams/maps | dfs join --dir /srv/ann
		mkdir -p /mnt/dfs; mount -t dfs /etc/dfs/cluster.toml /mnt/dfs`)
	contains(t, admin.Shell("dfs admin certificates"), "uid 1001, gid 1001, confined to /teams/maps")
	mount := s.admit(&rpc.Credential{Role: "mount", Name: "root-in-maps", Subdir: []byte("/teams/maps")})

	t.Log("a mount and the shell work as usual")
	contains(t, s.Host("team1").Shell(`cd /mnt/dfs; cat own; mkdir -p d/e; seq 100000 >d/e/f; ln d/e/f hard; mv d d2; df . >/dev/null
		exec 9<>open; rm open; echo kept >&9; cat /proc/self/fd/9; exec 9>&-
		dfs snapshot create /mnt/dfs mine; rm -r d2; cmp hard .snapshot/mine/d2/e/f; cmp hard .trash/*/*/d2/e/f
		! find .trash | grep -e mail -e deleted
		dfs trash restore /mnt/dfs/d2; cmp hard d2/e/f`), "maps/own\nkept\n")
	s.refuses("team1", "mkdir /mnt/mail; mount -t dfs -o subdir=/teams/mail /etc/dfs/cluster.toml /mnt/mail", `confined to "/teams/maps"`)
	const ann = "export DFS_CLUSTER=/srv/ann/cluster.toml; "
	shown := s.Host("team1").Shell(ann + `echo by-ann | dfs fs -put - /teams/maps/new; dfs fs -mkdir -p /teams/maps/x/y; dfs fs -cp /teams/maps/new /teams/maps/x
		dfs fs -cat '/*/*/x/new'; dfs fs -rm /teams/maps/new; dfs trash ls; dfs trash restore /teams/maps/new; dfs fs -rm -r /teams/maps/x; dfs trash empty
		dfs fs -ls -R /; dfs fs -du /; dfs fs -df; dfs fs -count /; dfs snapshot ls; dfs token --link
		dfs fsck --files / || test $? = 1 # with one datanode, files are at risk`)
	contains(t, shown, "by-ann", "/teams/maps/own", "/teams/maps/new", "Checked 7 files", "https://")
	for _, hidden := range []string{"mail", "everything", "theirs", "/link"} {
		if strings.Contains(shown, hidden) {
			t.Errorf("%q is in:\n%s", hidden, shown)
		}
	}
	for _, command := range []string{"status", "admin config", "fsck /teams/mail", "trash restore /teams/mail/deleted", "fs -ls /teams/mail"} {
		s.refuses("team1", ann+"dfs "+command, "")
	}

	token := strings.TrimSpace(s.Host("team1").Shell(ann + "dfs token"))
	confinedEverywhere := func(when string) {
		t.Helper()
		s.cannotLeaveMaps(t, when+", a mount", mount, nil)
		s.cannotLeaveMaps(t, when+", a token", s.admit(&rpc.Credential{Role: "admin", Name: when}), &rpc.Caller{Token: &token})
	}
	confinedEverywhere("first")
	web := fmt.Sprintf(`dfs token ca >/srv/ca; get() { curl -sL --cacert /srv/ca -H "Authorization: Bearer %s" https://nn1:9870$1; }; `, token)
	contains(t, admin.Shell(web+"get '/webhdfs/v1/teams/maps/own?op=OPEN'; get /"), "maps/own\n", "hard")
	for _, page := range []string{"'/webhdfs/v1/teams/mail/secret?op=OPEN'", "/files/teams/mail", "/datanodes", "/risk"} {
		contains(t, admin.Shell(web+"get "+page), "confined to")
	}
	wider := strings.TrimSpace(admin.Shell("dfs token --user ann --uid 1001"))
	expect(t, "with a wider token", second(mount.Stat(client.WithCaller(t.Context(), &rpc.Caller{Token: &wider}), "/teams/mail")), rpc.Code_ACCESS_DENIED)
	if listed := s.Host("team1").Shell(ann + "dfs token ls"); strings.Count(listed, "ann") != 2 {
		t.Errorf("of its user's tokens, a confined certificate lists:\n%s", listed)
	}

	check(t, mount.keys.Renew(t.Context(), []string{s.endpoint(rpc.RoleNamenode).Address}))
	s.Host(s.leader()).Shell("systemctl restart dfs-namenode")
	s.waitForAll()
	confinedEverywhere("after-a-renewal-and-a-failover")

	t.Log("a delegation ends when its directory leaves the tree")
	s.Background("reader", s.Host("team1").Script(`cd /mnt/dfs/d2/e; cat f f >/dev/null; mkfifo /run/moved; read </run/moved; cat f >/dev/null || touch /run/refused`))
	s.await("team1", "test -p /run/moved")
	admin.Shell("dfs fs -rm /teams/maps/hard; dfs trash empty --all-users; dfs fs -mv /teams/maps/d2 /teams/mail")
	s.Host("team1").Shell("echo >/run/moved")
	s.await("team1", "test -e /run/refused")
}

// cannotLeaveMaps tries each way out of /teams/maps, as a party's root or as the bearer of a token.
func (s *site) cannotLeaveMaps(t *testing.T, who string, p party, bearer *rpc.Caller) {
	t.Helper()
	admin, ctx := s.Client(), client.WithCaller(t.Context(), &rpc.Caller{Checked: true, Admin: true, Subdir: []byte("/teams")})
	defer admin.Close()
	if bearer != nil {
		ctx = client.WithCaller(t.Context(), bearer)
	}
	refused := func(how string, err error) {
		t.Helper()
		if code := rpc.CodeOf(err); code != rpc.Code_ACCESS_DENIED && code != rpc.Code_STALE && code != rpc.Code_NOT_PERMITTED && code != rpc.Code_BAD_TOKEN {
			t.Errorf("%s, by %s: %v", who, how, err)
		}
	}
	link := fmt.Sprint("/teams/maps/", time.Now().UnixNano())
	check(t, p.Symlink(ctx, "../mail", link))
	defer func() { check(t, p.Remove(ctx, link)) }()
	paths := []string{
		"/teams/mail/secret", "/teams/maps/../mail/secret", link + "/secret",
		"/.snapshot/everything/teams/mail/secret", "/teams/mail/.snapshot/theirs/secret",
	}
	for deletion, err := range admin.Deletions(t.Context(), "/teams/mail/deleted") {
		check(t, err)
		paths = append(paths, deletion.Dir+"/teams/mail/deleted")
	}
	own := must(p.Do(ctx, openRequest(byPath("/teams/maps/own"), 4)))
	for _, path := range paths {
		file := must(admin.Do(t.Context(), openRequest(byPath(path), 4)))
		inode, extent := client.InodeRef(file.Attr), file.Layout.Extents[0]
		refused(path, second(p.Do(ctx, openRequest(byPath(path), 4))))
		refused("the inode of "+path, second(p.Do(ctx, openRequest(inode, 4))))
		refused("a hard link to "+path, second(p.Do(ctx, &rpc.Request{Op: &rpc.Request_Link{Link: &rpc.Link{From: inode, To: byPath("/teams/maps/got")}}})))
		refused("a clone of "+path, second(p.Do(ctx, &rpc.Request{Op: &rpc.Request_Clone{Clone: &rpc.Clone{From: inode, To: byPath("/teams/maps/got")}}})))
		refused("the block of "+path, second(s.readBlock(p, extent, own.Layout.Locations[0].Token)))

		must(p.Do(ctx, &rpc.Request{Op: &rpc.Request_Lease{Lease: &rpc.Lease{Inode: own.Attr.Inode}}}))
		commit := &rpc.Commit{Inode: own.Attr.Inode, Splices: []*rpc.Splice{{End: 100, Extents: []*rpc.Extent{extent}}}}
		refused("a commit of the block of "+path, second(p.Do(ctx, &rpc.Request{Op: &rpc.Request_Commit{Commit: commit}})))
		must(p.Do(ctx, &rpc.Request{Op: &rpc.Request_Commit{Commit: &rpc.Commit{Inode: own.Attr.Inode, Release: true}}}))
	}
	refused("a restore", second(p.RestoreTrash(ctx, "/teams/mail/deleted", time.Time{})))
	if bearer == nil {
		refused("the status", second(p.Admin().Status(ctx, &rpc.Empty{})))
		refused("the activity", second(p.Admin().Activity(ctx, &rpc.ActivityRequest{})))
	}
}
