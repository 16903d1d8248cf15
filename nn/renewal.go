package nn

import (
	"time"

	"dfs/rpc"
)

// renewOwnCertificate needs no leader, so it works after any length of downtime.
func (s *server) renewOwnCertificate() error {
	if s.keys == nil || !s.keys.Due(time.Now()) || s.state.cluster() == "" {
		return nil
	}
	return s.certifyItself(s.keys.Credential())
}

func (s *server) certifyItself(credential *rpc.Credential) error {
	return s.keys.Obtain(func(publicKey []byte) (*rpc.Admission, error) { return s.certify(credential, publicKey) })
}

func (s *server) certify(credential *rpc.Credential, publicKey []byte) (*rpc.Admission, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Issue(credential, publicKey, time.Now())
	info := s.clusterInfo()
	return &rpc.Admission{
		Certificate: certificate, Authority: authority.Certificate(),
		Cluster: info.Id, Namenodes: info.Namenodes, Credential: credential,
	}, err
}
