package nn

import (
	"time"

	"dfs/rpc"
)

// renewOwnCertificate needs no leader, so it works after any length of downtime. A
// certificate that it dates by a wrong clock is due again once the right time is known.
func (s *server) renewOwnCertificate() error {
	if s.keys == nil || !s.keys.Due(s.clock.Now()) || s.state.cluster() == "" {
		return nil
	}
	return s.certifyItself(s.keys.Credential())
}

func (s *server) certifyItself(credential *rpc.Credential) error {
	return s.keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) {
		return s.recertify(credential, publicKey, s.keys.Expires())
	})
}

func (s *server) certify(credential *rpc.Credential, publicKey []byte) (*rpc.Admission, error) {
	return s.recertify(credential, publicKey, time.Time{})
}

// recertify issues a certificate in place of one that expires at some time.
func (s *server) recertify(credential *rpc.Credential, publicKey []byte, expires time.Time) (*rpc.Admission, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Reissue(credential, publicKey, s.clock.Now(), expires)
	info := s.clusterInfo()
	return &rpc.Admission{
		Certificate: certificate, Authority: authority.Certificate(),
		Cluster: info.Id, Namenodes: info.Namenodes, Credential: credential,
	}, err
}
