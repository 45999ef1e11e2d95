package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// certificates are a private CA and what it has signed, as PEM files.
type certificates struct {
	ca                    string
	serverCert, serverKey string
	clientCert, clientKey string
	client                *tls.Config
}

// TLSConfig returns what a client needs to reach a server started with
// [WithTLS], and nil for any other.
func (s *Server) TLSConfig() *tls.Config {
	if s.certs == nil {
		return nil
	}
	return s.certs.client.Clone()
}

// hideSystemRoots leaves this process, and those it starts, with no authority to
// trust by default. A client that is given no CA loads the machine's hundreds of
// certificates in mid-handshake, which on a busy machine can outlast its timeout.
func (s *Server) hideSystemRoots() error {
	nowhere := filepath.Join(s.dir, "no-roots")
	return errors.Join(os.Setenv("SSL_CERT_FILE", nowhere), os.Setenv("SSL_CERT_DIR", nowhere))
}

func issueCertificates(dir string) (*certificates, error) {
	ca, err := issue(dir, "ca", nil, &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return nil, err
	}
	server, err := issue(dir, "server", ca, &x509.Certificate{
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.ParseIP(loopback)},
		// Nodes are clients of each other.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	client, err := issue(dir, "client", ca, &x509.Certificate{
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	return &certificates{
		ca:         ca.certFile,
		serverCert: server.certFile, serverKey: server.keyFile,
		clientCert: client.certFile, clientKey: client.keyFile,
		client: &tls.Config{RootCAs: roots, ServerName: loopback, Certificates: []tls.Certificate{client.Certificate}},
	}, nil
}

type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// issue writes a new key and its certificate, which is self-signed if ca is nil.
func issue(dir, name string, ca *identity, template *x509.Certificate) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// No common name: etcd would take it for a user.
	template.Subject = pkix.Name{Organization: []string{"anylock test " + name}}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	id := &identity{certFile: filepath.Join(dir, name+".crt"), keyFile: filepath.Join(dir, name+".key")}
	if err := errors.Join(
		os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600),
	); err != nil {
		return nil, err
	}
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	return id, err
}
