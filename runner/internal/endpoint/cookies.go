package endpoint

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxCookieBytes is the longest name and value that a browser keeps.
const maxCookieBytes = 4096

// keepCookies stores a reply's cookies as a browser does. net/http refuses names and
// values that browsers return unchanged, so the jar holds both in hex.
func (v *Conversation) keepCookies(r request, lines []string) {
	if v.jar == nil {
		v.jar, _ = cookiejar.New(nil) // It fails on no options.
	}
	from := v.cookieURL(r)
	for _, line := range lines {
		pair, attributes, _ := strings.Cut(line, ";")
		name, value := cutCookie(pair)
		cookie, err := http.ParseSetCookie("c" + hex.EncodeToString([]byte(name)) + "=" + hex.EncodeToString([]byte(value)) + ";" + attributes)
		if err != nil || name+value == "" {
			continue
		}
		readLifetime(cookie, attributes)
		why := refusal(name, value, cookie)
		if isLoopback(from.Hostname()) && isLoopback(strings.TrimPrefix(cookie.Domain, ".")) {
			cookie.Domain = ""
		}
		if why == "" && !coversHost(cookie.Domain, from) {
			why = fmt.Sprintf(`its Domain is %s; give the side a Host of that domain under "headers"`, cookie.Domain)
		}
		if why != "" {
			v.notify("cookie-refused", fmt.Sprintf("set the cookie %q, which a browser would not keep, so later requests went without it: %s", name, why))
			continue
		}
		v.jar.SetCookies(from, []*http.Cookie{cookie})
	}
}

// cutCookie splits a pair. Without "=" it is the value of a cookie that has no name.
func cutCookie(pair string) (name, value string) {
	name, value, named := strings.Cut(pair, "=")
	if !named {
		name, value = "", name
	}
	return strings.Trim(name, " \t"), strings.Trim(value, " \t")
}

// readLifetime reads the spellings of Max-Age and Expires that net/http ignores.
func readLifetime(cookie *http.Cookie, attributes string) {
	for attribute := range strings.SplitSeq(attributes, ";") {
		switch name, value := cutCookie(attribute); strings.ToLower(name) {
		case "max-age":
			if seconds, err := strconv.ParseInt(value, 10, 32); err == nil && seconds <= 0 {
				cookie.MaxAge = -1
			} else if seconds > 0 {
				// A number that is too large is read as the largest.
				cookie.MaxAge = int(seconds)
			}
		case "expires":
			// Browsers ignore the weekday, the separators and the zone.
			words := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(` ,-"`, c) })
			for _, layout := range []string{"2 Jan 2006 15:04:05", "2 Jan 06 15:04:05", "Jan 2 15:04:05 2006", "Jan 2 2006 15:04:05"} {
				for first := 0; first < 2 && first+4 <= len(words); first++ {
					if date, err := time.Parse(layout, strings.Join(words[first:first+4], " ")); err == nil {
						// The jar takes the zero time, in the year 1, for no date.
						cookie.Expires = date.Add(time.Nanosecond)
					}
				}
			}
		}
	}
}

// refusal says why browsers refuse a cookie on any host, and what to change.
func refusal(name, value string, cookie *http.Cookie) string {
	const remedy = `; fix the server, or capture the value and send it under "headers"`
	prefix := strings.ToLower(name)
	switch {
	case len(name)+len(value) > maxCookieBytes:
		return fmt.Sprintf("it is longer than %d bytes%s", maxCookieBytes, remedy)
	case strings.HasPrefix(prefix, "__secure-") && !cookie.Secure:
		return "its prefix needs Secure" + remedy
	case strings.HasPrefix(prefix, "__host-") && (!cookie.Secure || cookie.Path != "/" || cookie.Domain != ""):
		return "its prefix needs Secure, Path=/ and no Domain" + remedy
	}
	return ""
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// coversHost asks an empty jar, since a jar does not say what it refuses.
func coversHost(domain string, from *url.URL) bool {
	jar, _ := cookiejar.New(nil)
	jar.SetCookies(from, []*http.Cookie{{Name: "c", Domain: domain, Path: "/"}})
	return len(jar.Cookies(&url.URL{Scheme: from.Scheme, Host: from.Host, Path: "/"})) > 0
}

// withJar adds the cookies that the request does not name itself.
func (v *Conversation) withJar(r request) request {
	if v.jar == nil {
		return r
	}
	pairs := slices.Clone(r.header["Cookie"])
	own := strings.Split(strings.Join(pairs, ";"), ";")
	for _, cookie := range v.jar.Cookies(v.cookieURL(r)) {
		name, _ := hex.DecodeString(cookie.Name[1:])
		value, _ := hex.DecodeString(cookie.Value)
		isOwn := func(pair string) bool {
			ownName, ownValue := cutCookie(pair)
			return ownName == string(name) && ownName+ownValue != ""
		}
		if !slices.ContainsFunc(own, isOwn) {
			pairs = append(pairs, strings.TrimPrefix(string(name)+"="+string(value), "="))
		}
	}
	if len(pairs) > len(r.header["Cookie"]) {
		r.header = r.header.Clone()
		r.header.Set("Cookie", strings.Join(pairs, "; "))
	}
	return r
}

// cookieURL claims https whatever the scheme: a service under test often runs
// without the TLS that its Secure cookies expect, and they go nowhere else.
func (v *Conversation) cookieURL(r request) *url.URL {
	u := &url.URL{Scheme: "https", Host: v.client.base.Host}
	u.Path, _, _ = strings.Cut(r.target, "?")
	if host := r.header.Get("Host"); host != "" {
		u.Host = host
	}
	return u
}
