// Simulated guards and callers. Each asks the issuer what the real one does, as often and on like connections.
// It reads a plan from standard input, and prints a line of JSON for each request until it is stopped.
// It is in Go because Python's TLS takes more than a core for the handshakes of 2,000 guards.
package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	secure "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"math/rand"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"path"
	"strings"
	"time"
)

// As in proxy/traffic/view_keeper.c and the default settings.
const (
	viewEvery    = 5 * time.Second
	checkEvery   = time.Minute
	renewEvery   = 30 * time.Minute
	timeout      = 10 * time.Second
	retryInitial = time.Second
	retryMax     = 10 * time.Second
)

var plan struct {
	URL, CA string
	Start   float64 // the seconds over which the pods start
	Pods    []pod
}

type pod struct {
	Name, Role, Service, Identity string
	client                        *http.Client
}

type reply struct {
	ok         bool
	etag, body string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func anyPartOf(whole time.Duration) time.Duration { return time.Duration(rand.Int63n(int64(whole))) }

func withJitter(delay time.Duration) time.Duration { return delay - anyPartOf(delay/5) }

func backoff(failures int, longest time.Duration) time.Duration {
	return withJitter(min(retryInitial<<min(failures-1, 10), longest))
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

// The headers are names and values in turn.
func (p *pod) ask(method, target, body string, headers ...string) (result reply) {
	began, connected := now(), false
	request := must(http.NewRequest(method, plan.URL+target, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	trace := &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { connected = !c.Reused }}
	if answer, err := p.client.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace))); err == nil {
		text, err := io.ReadAll(answer.Body)
		answer.Body.Close()
		result = reply{err == nil && answer.StatusCode < 400, answer.Header.Get("ETag"), string(text)}
		if answer.StatusCode >= 500 {
			p.client.CloseIdleConnections()
		}
	}
	os.Stdout.Write(append(must(json.Marshal([]any{p.Name, path.Base(target), began, now(), result.ok, connected})), '\n'))
	return result
}

func (p *pod) guard() {
	key := must(ecdsa.GenerateKey(elliptic.P256(), secure.Reader))
	der := must(x509.CreateCertificateRequest(secure.Reader, &x509.CertificateRequest{}, key))
	request := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	route, bearer := "/services/"+p.Service, "Bearer "+p.Identity
	headers, failures, certified := []string{"Authorization", bearer}, 0, false
	for {
		view := p.ask("GET", route+"/view", "", headers...)
		if !view.ok {
			failures++
			time.Sleep(backoff(failures, viewEvery))
			continue
		}
		failures, headers = 0, append(headers[:2], "If-None-Match", view.etag)
		certified = certified || p.ask("POST", route+"/certificate", request,
			"Authorization", bearer, "Content-Type", "application/x-pem-file").ok
		time.Sleep(withJitter(viewEvery))
	}
}

func (p *pod) post(target string, form url.Values) reply {
	return p.ask("POST", target, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

func (p *pod) token() string {
	for failures := 1; ; failures++ {
		answer := p.post("/token", url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"},
			"subject_token_type": {"urn:ietf:params:oauth:token-type:jwt"}, "subject_token": {p.Identity},
			"audience": {"svc://" + p.Service}})
		var fields map[string]any
		if answer.ok && json.Unmarshal([]byte(answer.body), &fields) == nil {
			return fields["access_token"].(string)
		}
		time.Sleep(backoff(failures, retryMax))
	}
}

// Its first check and renewal come at any point of their periods, as with pods of all ages.
func (p *pod) caller() {
	token := p.token()
	check, renewal := time.After(anyPartOf(withJitter(checkEvery))), time.After(anyPartOf(withJitter(renewEvery)))
	for {
		select {
		case <-renewal:
			token, renewal = p.token(), time.After(withJitter(renewEvery))
		case <-check:
			if strings.Contains(p.post("/introspect", url.Values{"token": {token}}).body, `"active":false`) {
				panic("the issuer disowned the token of " + p.Name)
			}
		}
		check = time.After(withJitter(checkEvery))
	}
}

func (p *pod) run(roots *x509.CertPool) {
	time.Sleep(anyPartOf(time.Duration(plan.Start * float64(time.Second))))
	p.client = &http.Client{Timeout: timeout, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, CurvePreferences: []tls.CurveID{tls.X25519}},
		DisableKeepAlives: p.Role == "caller"}}
	if p.Role == "caller" {
		p.caller()
	} else {
		p.guard()
	}
}

func main() {
	must(0, json.NewDecoder(os.Stdin).Decode(&plan))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(plan.CA))
	for i := range plan.Pods {
		go plan.Pods[i].run(roots)
	}
	select {}
}
