package rpc

import (
	"cmp"
	"time"
)

// DelegationTime is how long a renewal lets a client use its delegations. Namenodes of every version
// wait that long for a holder that they cannot reach, so it never grows.
const DelegationTime = time.Second

// LayoutTime is how long a client uses a layout that came with a delegation. It leaves time to read before the tokens expire.
const LayoutTime = TokenLifetime * 2 / 3

// Wish returns that of a Stat, an Open or a List, or nil.
func (r *Request) Wish() *Wish {
	return cmp.Or(r.GetStat().GetWish(), r.GetOpen().GetWish(), r.GetList().GetWish())
}

// SetWish sets that of a Stat, an Open or a List.
func (r *Request) SetWish(wish *Wish) {
	switch op := r.Op.(type) {
	case *Request_Stat:
		op.Stat.Wish = wish
	case *Request_Open:
		op.Open.Wish = wish
	case *Request_List:
		op.List.Wish = wish
	}
}

// TurnWait is the longest that an AwaitTurn goes without a reply.
const TurnWait = time.Second
