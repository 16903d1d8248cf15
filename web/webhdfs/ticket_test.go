package webhdfs_test

import (
	"net/url"
	"strings"
)

// redirectsCarryTickets tries to use an admin's redirects for more than they were made for.
func redirectsCarryTickets(c caller) {
	read, appending := c.locate("GET", "/open?op=OPEN&offset=1&delegation="+c.token), c.locate("POST", "/tmp/log?op=APPEND")
	create := c.locate("PUT", "/tmp/ticketed?op=CREATE")
	if strings.Contains(read+appending+create, c.token) {
		c.t.Errorf("a redirect has the token: %s", read)
	}
	address, err := url.Parse(appending)
	c.must(err)
	ticket := address.Query().Get("ticket")
	c.token = ""
	c.step("POST", appending, strings.NewReader("one"))
	c.step("POST", appending, strings.NewReader("two"))
	c.step("PUT", create, strings.NewReader("new"))
	c.script(`
		GET ` + read + ` => 200 pen
		GET ` + strings.Replace(read, "offset=1", "offset=2", 1) + ` => 200 en !pen
		GET ` + strings.Replace(read, "/open", "/secret", 1) + ` => 403
		DELETE ` + strings.Replace(read, "op=OPEN", "op=DELETE", 1) + ` => 403
		GET ` + strings.Replace(read, "op=OPEN", "op=GETDELEGATIONTOKEN", 1) + ` => 403
		POST ` + appending + `&fileid=3 other => 403
		GET ` + strings.Replace(appending, "op=APPEND", "op=OPEN", 1) + ` => 403
		GET /tmp/log?op=OPEN&delegation=` + ticket + ` => 401
		PUT ` + create + `&overwrite=true new => 403
		$ test $(cat $M/tmp/log $M/tmp/ticketed) = onetwonew
		GET http://` + address.Host + `/transfer?ticket=` + ticket + ` => 403`)
}
