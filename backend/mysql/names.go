package mysql

import "github.com/anylock/anylock/backend"

// MySQL's rules, which are stricter than MariaDB's, so that both use one format.
var naming = backend.Naming{MaxLen: 64, FoldsCase: true}

// Name puts the namespace in the name, because names are server-wide.
func (dialect) Name(namespace, key string) string {
	if namespace == "" {
		return naming.Name(key)
	}
	return naming.Name(namespace + ":" + key)
}
