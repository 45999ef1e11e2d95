package backend

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A URL is the address of a store, taken apart and unescaped. Unlike a
// [url.URL] it can have several hosts.
type URL struct {
	Scheme Scheme

	User, Password string

	// Hosts has at least one "host:port" for a networked scheme. For others it
	// has what stood between "://" and the path, if anything did.
	Hosts []string

	// Path is empty or starts with "/".
	Path string

	// Query has one value for each parameter. Before the core calls Scheme.Open
	// it removes those that every URL takes.
	Query url.Values
}

var (
	schemeSyntax = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*$`)
	hostSyntax   = regexp.MustCompile(`^(\[[^\]]+\]|[\pL\pN_.-]*)(?::(\d*))?$`)
)

// ParseURL parses the URL of a registered scheme.
//
// A mistyped URL can have its password anywhere, so the errors quote nothing
// but the scheme and the names of parameters.
func ParseURL(raw string) (*URL, error) {
	name, rest, ok := strings.Cut(strings.TrimSpace(raw), "://")
	if !ok || !schemeSyntax.MatchString(name) {
		return nil, errors.New("the URL must start with a scheme, as in redis://localhost:6379 or file:///var/lock/app")
	}
	scheme, err := lookup(strings.ToLower(name))
	if err != nil {
		return nil, err
	}
	u := &URL{Scheme: scheme}

	authority := rest
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		authority = rest[:i]
	}
	rest = rest[len(authority):]
	if strings.Contains(rest, "#") || scheme.Port != 0 && strings.Contains(rest, "@") {
		return nil, errors.New(`the URL has a stray "#" or "@": in a password or parameter, write / ? # @ as %2F %3F %23 %40`)
	}
	if err := u.setAuthority(authority); err != nil {
		return nil, err
	}

	path, query, _ := strings.Cut(rest, "?")
	if u.Path, err = url.PathUnescape(path); err != nil {
		return nil, errors.New(`the URL's path has a stray "%": write it as %25`)
	}
	if u.Query, err = url.ParseQuery(query); err != nil {
		return nil, errors.New(`the URL's parameters do not parse: join them with "&", and write % and ; as %25 and %3B`)
	}
	for param, values := range u.Query {
		if len(slices.Compact(values)) > 1 {
			return nil, fmt.Errorf("the URL gives parameter %q different values: keep one", param)
		}
		u.Query[param] = values[:1]
	}
	return u, nil
}

func (u *URL) setAuthority(authority string) error {
	if i := strings.LastIndex(authority, "@"); i >= 0 {
		if u.Scheme.Port == 0 {
			return fmt.Errorf("a %s:// URL takes no user or password", u.Scheme.Name)
		}
		user, password, _ := strings.Cut(authority[:i], ":")
		var userErr, passwordErr error
		u.User, userErr = url.PathUnescape(user)
		u.Password, passwordErr = url.PathUnescape(password)
		if userErr != nil || passwordErr != nil {
			return errors.New(`the URL's user or password has a stray "%": write it as %25`)
		}
		authority = authority[i+1:]
	}
	if u.Scheme.Port == 0 {
		if authority != "" {
			u.Hosts = []string{authority}
		}
		return nil
	}
	hosts := strings.Split(strings.TrimRight(authority, ", "), ",")
	for i, host := range hosts {
		host = strings.TrimSpace(host)
		addr, ok := address(host, u.Scheme.Port)
		if !ok || host == "" && len(hosts) > 1 {
			return fmt.Errorf("host %d of the URL is not a name or address with a port from 1 to 65535: write it as in %s://user:password@host:%d",
				i+1, u.Scheme.Name, u.Scheme.Port)
		}
		u.Hosts = append(u.Hosts, addr)
	}
	return nil
}

// address completes host to "host:port".
func address(host string, port int) (addr string, ok bool) {
	m := hostSyntax.FindStringSubmatch(host)
	if m == nil {
		return "", false
	}
	name := strings.ToLower(m[1])
	switch {
	case name == "":
		name = "localhost"
	case name[0] == '[':
		ip, err := netip.ParseAddr(strings.Replace(m[1][1:len(m[1])-1], "%25", "%", 1))
		if err != nil {
			return "", false
		}
		name = ip.String()
	}
	if m[2] != "" {
		n, err := strconv.ParseUint(m[2], 10, 16)
		if err != nil || n == 0 {
			return "", false
		}
		port = int(n)
	}
	return net.JoinHostPort(name, strconv.Itoa(port)), true
}

// Take removes a parameter, in whatever letter case it was typed, and returns
// its value.
func (u *URL) Take(param string) (value string, ok bool) {
	// A second spelling stays behind, to be refused as unknown.
	for _, name := range slices.Sorted(maps.Keys(u.Query)) {
		if strings.EqualFold(name, param) {
			value = u.Query.Get(name)
			u.Query.Del(name)
			return value, true
		}
	}
	return "", false
}

// RefuseRest returns an error that names the parameters which were not taken,
// or nil if there are none.
func (u *URL) RefuseRest() error {
	if len(u.Query) == 0 {
		return nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(u.Query)) {
		names = append(names, strconv.Quote(name))
	}
	return fmt.Errorf("unknown parameter %s in the %s:// URL: correct or remove it", strings.Join(names, ", "), u.Scheme.Name)
}

// String returns the URL without its credentials and parameters, which makes it
// safe to print.
func (u *URL) String() string {
	hosts, path := strings.Join(u.Hosts, ","), (&url.URL{Path: u.Path}).EscapedPath()
	if u.Scheme.Port != 0 { // so that it parses again
		hosts, path = strings.ReplaceAll(hosts, "%", "%25"), strings.ReplaceAll(path, "@", "%40")
	}
	return u.Scheme.Name + "://" + hosts + path
}
