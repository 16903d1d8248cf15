package webhdfs_test

func usersOfOneName(c caller) {
	c.script(`PUT /namesakes?op=MKDIRS&permission=777 => 200`)
	c.asUser("twin", "4001").script(`
		PUT /namesakes/a?op=CREATE a => 201
		DELETE /namesakes/a?op=DELETE => 200
		GET /?op=GETTRASHROOT => 200 "/.trash/twin"`)
	c.asUser("twin", "4002").script(`
		GET /?op=GETTRASHROOT => 200 "/.trash/twin.4002"
		PUT /namesakes/b?op=CREATE b => 201
		PUT /namesakes/b?op=RENAME&destination=/.trash/twin.4002/Current/namesakes/b&renameoptions=TO_TRASH => 200
		GET /?op=GETTRASHROOTS => 200 "path":"/.trash/twin.4002"`)
}
