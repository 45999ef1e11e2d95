package anylock

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/duration"
)

// takeParams moves the parameters that every URL has into s.
func (s *settings) takeParams(u *backend.URL) (err error) {
	if namespace, ok := u.Take("namespace"); ok {
		s.config.Namespace = namespace
	}
	if ttl, ok := u.Take("ttl"); ok {
		if s.config.TTL, err = duration.Parse(ttl); err != nil {
			return fmt.Errorf("parameter ttl: %w", err)
		}
	}
	return s.takeTLS(u)
}

func (s *settings) takeTLS(u *backend.URL) error {
	ca, _ := u.Take("tls_ca")
	cert, _ := u.Take("tls_cert")
	key, _ := u.Take("tls_key")
	serverName, _ := u.Take("tls_server_name")
	if !u.Scheme.TLS && ca+cert+key+serverName == "" {
		return nil
	}
	s.forceTLS()
	config := s.config.TLS
	config.ServerName = serverName
	if ca != "" {
		pem, err := os.ReadFile(ca) //nolint:gosec // the user names the file
		if err != nil {
			return fmt.Errorf("parameter tls_ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("parameter tls_ca: %q has no certificate in PEM form", ca)
		}
	}
	if (cert == "") != (key == "") {
		return errors.New("parameters tls_cert and tls_key go together: give both")
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("parameters tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
