package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dfs/client"
	"dfs/internal/disk"
	"dfs/internal/pki"
	"dfs/internal/printable"
	"dfs/rpc"
	"dfs/web/pages"
	"dfs/web/webhdfs/hadooptoken"
)

type tokenFlags struct {
	inviteFlags
	user, hadoopFile string
	services         []string
	link             bool
}

func (a *app) tokenCommand() *cobra.Command {
	flags := tokenFlags{inviteFlags: inviteFlags{lifetime: durationFlag{24 * time.Hour}}}
	command := &cobra.Command{
		Use:   "token",
		Short: "Print a bearer token for WebHDFS and the web pages",
		Long: `Print a bearer token for WebHDFS and the web pages. Whoever has it can do what you
can do to files, until it expires or is revoked. An admin can make one for another user.`,
		Example: `  curl -H "Authorization: Bearer $(dfs token)" 'http://127.0.0.1:9870/webhdfs/v1/?op=LISTSTATUS'
  dfs token --user etl --expires 90d
  dfs token --hadoop ~/dfs.token`,
		Args: takes(0, 0),
		RunE: func(command *cobra.Command, args []string) error {
			terms, err := flags.tokenTerms(command)
			if err != nil {
				return err
			}
			return a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
				return flags.issue(ctx, dfs, terms)
			})(command, args)
		},
	}
	set := command.Flags()
	set.Var(&flags.lifetime, "expires", "how long the token can be used, up to 366d")
	set.StringVar(&flags.user, "user", "", "the `name` of another user to make it for")
	flags.addUserTerms(set)
	set.BoolVar(&flags.link, "link", false, "print a link that logs in to the web pages")
	set.StringVar(&flags.hadoopFile, "hadoop", "", "write it to this `file`, for $HADOOP_TOKEN_FILE_LOCATION")
	set.StringSliceVar(&flags.services, "service", nil, "with --hadoop, another `host:port` or nameservice by which jobs reach the cluster")
	command.MarkFlagsMutuallyExclusive("link", "hadoop")
	command.AddCommand(a.tokenListCommand(), a.tokenRevokeCommand(), a.tokenAuthorityCommand())
	return command
}

// tokenTerms returns the user that the flags describe, or nil for a token of the caller.
func (f tokenFlags) tokenTerms(command *cobra.Command) (*rpc.Credential, error) {
	given := command.Flags().Changed
	if info, err := os.Stat(f.hadoopFile); given("hadoop") && (f.hadoopFile == "" || err == nil && !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("--hadoop needs the name of a regular file, not %q", f.hadoopFile)
	}
	switch {
	case given("service") && !given("hadoop"):
		return nil, errors.New("--service goes with --hadoop")
	case given("user"):
		return f.terms(command, string(rpc.RoleUser), f.user)
	case given("uid") || given("gid") || given("groups") || given("subdir"):
		return nil, errors.New("--uid, --gid, --groups and --subdir go with --user")
	}
	return nil, nil
}

func (f tokenFlags) issue(ctx context.Context, dfs *client.Client, terms *rpc.Credential) error {
	token, err := dfs.Trust().IssueToken(ctx, &rpc.InviteRequest{Terms: terms, Lifetime: int64(f.lifetime.Duration)})
	if err != nil {
		return err
	}
	if f.link {
		cluster, err := dfs.Trust().ListNamenodes(ctx, &rpc.Empty{})
		if err == nil {
			say("%s", pages.LoginLink(cluster.Http, token.Text))
		}
		return err
	}
	if f.hadoopFile == "" {
		say("%s", token.Text)
		return nil
	}
	if err := f.writeForHadoop(ctx, dfs, token); err != nil {
		_, _ = dfs.Trust().RevokeToken(ctx, token) // if this fails, nobody has the token anyway
		return err
	}
	return nil
}

func (f tokenFlags) writeForHadoop(ctx context.Context, dfs *client.Client, token *rpc.Token) error {
	cluster, err := dfs.Trust().ListNamenodes(ctx, &rpc.Empty{})
	if err != nil {
		return err
	}
	addresses := slices.Clone(f.services)
	for _, namenode := range cluster.Namenodes {
		if web, err := url.Parse(namenode.Http); err == nil && web.Host != "" {
			addresses = append(addresses, web.Host)
		} else if !namenode.CheckpointNode {
			fmt.Fprintf(os.Stderr, "The web address of %s is not known just now: if jobs use it, name it with --service.\n", namenode.Name)
		}
	}
	path, err := filepath.Abs(f.hadoopFile)
	if err == nil {
		err = disk.WriteFile(disk.OS, path, hadooptoken.File(token, hadoopServices(ctx, addresses)))
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "The token is for %s, until %s. Try:\n", token.Credential.Name, localTime(token.Credential.Expires))
	fmt.Fprintf(os.Stderr, "  export HADOOP_TOKEN_FILE_LOCATION=%s\n", printable.Shell(path))
	fmt.Fprintf(os.Stderr, "  hadoop fs -ls %s/\n", strings.NewReplacer("https:", "swebhdfs:", "http:", "webhdfs:").Replace(cluster.Http))
	return nil
}

// hadoopServices returns each name under which Hadoop may look for the token of an
// address or a nameservice. By default it looks under the host's IP address.
func hadoopServices(ctx context.Context, addresses []string) (services []hadooptoken.Service) {
	add := func(plain, secure string) {
		services = append(services, hadooptoken.Service{Name: plain}, hadooptoken.Service{Name: secure, Secure: true})
	}
	for _, address := range addresses {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			add("ha-webhdfs:"+address, "ha-swebhdfs:"+address)
			continue
		}
		names, _ := net.DefaultResolver.LookupHost(ctx, host) // after an error the plain name is still listed, as the jobs' machines may resolve it
		for _, name := range append(names, strings.ToLower(host)) {
			add(name+":"+port, name+":"+port)
		}
	}
	return services
}

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List your tokens or, for an admin, everyone's",
		Example: "  dfs token ls",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, _ []string) error {
			list, err := dfs.Trust().ListTokens(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			slices.SortFunc(list.Tokens, func(a, b *rpc.Credential) int { return cmp.Compare(a.Issued, b.Issued) })
			rows := newTable("ID", "USER", "ROLE", "ISSUED", "EXPIRES")
			for _, token := range list.Tokens {
				rows.row(token.Id, token.Name, token.Role, localTime(token.Issued), localTime(token.Expires))
			}
			return rows.Flush()
		}),
	}
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID|TOKEN",
		Short:   "Refuse a token from now on",
		Long:    "Refuse a token from now on. Name it by its id in dfs token ls, or by its text, or with - for text on standard input.",
		Example: "  dfs token revoke 9b1f0c7a5d3e48f2a6c4b8d0e1f27354\n  echo $TOKEN | dfs token revoke -",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, dfs *client.Client, args []string) error {
			which, err := readToken(args[0])
			if err != nil {
				return err
			}
			which = strings.ToValidUTF8(hadooptoken.Unwrap(which), "?")
			list, err := dfs.Trust().ListTokens(ctx, &rpc.Empty{})
			if err != nil {
				return err
			}
			token := &rpc.Token{Text: which}
			if slices.ContainsFunc(list.Tokens, func(token *rpc.Credential) bool { return token.Id == which }) {
				token = &rpc.Token{Credential: &rpc.Credential{Id: which}}
			}
			if _, err := dfs.Trust().RevokeToken(ctx, token); rpc.CodeOf(err) == rpc.Code_UNAUTHENTICATED {
				return errors.New("no such token is in force: see dfs token ls")
			} else if err != nil {
				return err
			}
			say("The token is refused from now on.")
			return nil
		}),
	}
}

func (a *app) tokenAuthorityCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ca",
		Short:   "Print the certificate that HTTPS clients need in order to trust the cluster",
		Example: "  dfs token ca > dfs.pem\n  keytool -importcert -noprompt -alias dfs -file dfs.pem -keystore dfs.jks -storepass changeit",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			cluster, err := client.LoadConfig(a.clusterFile)
			if err != nil {
				return err
			}
			keys, certified := cluster.Keys.(*pki.Keys)
			if !certified {
				return errors.New("this cluster serves one machine, over plain HTTP on loopback: it needs no certificate")
			}
			_, err = os.Stdout.Write(keys.AuthorityPEM())
			return err
		},
	}
}
