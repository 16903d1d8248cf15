package rpc

// Letters returns the flags that are set, as chattr names them: "a", "i", "ai" or "".
func (p *Protection) Letters() string {
	return when(p.GetAppendOnly(), "a") + when(p.GetImmutable(), "i")
}

// Refusal is the error for a change that the flags forbid. The subject names the file.
func (p *Protection) Refusal(subject string) *Error {
	state := "append-only"
	if p.GetImmutable() {
		state = "immutable"
	}
	return Errorf(Code_NOT_PERMITTED, "%s is %s: root or an admin can lift that with chattr -%s", subject, state, p.Letters())
}

// ErrHoldsProtected is the error for removing a tree that has a protected file or directory.
func ErrHoldsProtected(subject string) *Error {
	return Errorf(Code_NOT_PERMITTED, "%s holds something append-only or immutable: dfs fs -lsattr -R shows what", subject)
}

func describeSetProtection(set *SetProtection) Description {
	sign := map[bool]string{true: "+", false: "-"}
	p := set.GetProtection()
	return Description{Op: "chattr", Subject: set.GetRef(), Detail: sign[p.GetAppendOnly()] + "a " + sign[p.GetImmutable()] + "i"}
}
