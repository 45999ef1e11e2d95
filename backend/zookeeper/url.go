package zookeeper

import (
	"github.com/go-zookeeper/zk"

	"github.com/anylock/anylock/backend"
)

func init() {
	backend.Register(
		backend.Scheme{Name: "zookeeper", Port: zk.DefaultPort, Open: fromURL},
		backend.Scheme{Name: "zk", Port: zk.DefaultPort, Open: fromURL},
		backend.Scheme{Name: "zookeepers", Port: zk.DefaultPort, Open: fromURL, TLS: true},
		backend.Scheme{Name: "zks", Port: zk.DefaultPort, Open: fromURL, TLS: true},
	)
}

func fromURL(u *backend.URL) (backend.Backend, error) {
	if err := u.RefuseRest(); err != nil {
		return nil, err
	}
	e := &ensemble{servers: u.Hosts, chroot: cleanChroot(u.Path), user: u.User, password: u.Password}
	if err := e.validate(); err != nil {
		return nil, err
	}
	return e, nil
}
