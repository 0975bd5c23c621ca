package chart

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"pawl/deploy/sandbox"
	"pawl/pkg/api"
	"pawl/test/harness"
)

const stampedPolicy = `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: stamped}
spec:
  rules:
  - name: stamp
    match: {any: [{resources: {kinds: [ConfigMap], namespaces: [default], names: ["good-*"]}}]}
    mutate: {patchStrategicMerge: {metadata: {labels: {stamp: "yes"}}}}
  - name: needs-stamp
    match: {any: [{resources: {kinds: [ConfigMap], namespaces: [default], names: ["good-*", "bad-*"]}}]}
    validate: {failureAction: Enforce, message: no stamp, pattern: {metadata: {labels: {stamp: "yes"}}}}
`

// clientCertificate returns the files of a new CA and of a client that it has signed for, by name.
func clientCertificate(t *testing.T, commonName string) map[string]string {
	newKey := func() *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(t, err)
		return key
	}
	caKey, key := newKey(), newKey()
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "webhook-clients"}, caKey)
	check(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	signed, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	check(t, err)
	encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	check(t, err)
	encode := func(der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}))
	}
	return map[string]string{"ca.crt": encode(ca.Raw), "client.crt": encode(signed), "client.key": string(encodedKey)}
}

// The files, the command and the values are those of docs/security.md, with the sandbox's folder and address.
func TestTheAPIServerAuthenticatesWithAClientCertificate(t *testing.T) {
	t.Parallel()
	_, page, _ := strings.Cut(read(t, "docs/security.md"), "### Authenticating the API server")
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(page, 4)
	if len(blocks) < 4 {
		t.Fatalf("the page has %d blocks, want two files, a command and the values", len(blocks))
	}
	config, kubeconfig, command, values := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "/etc/kubernetes/admission", dir)), 0o600))
		return path
	}
	for name, text := range clientCertificate(t, "kube-apiserver") {
		write(name, text)
	}
	write("kubeconfig.yaml", "{apiVersion: v1, kind: Config}")
	r := bare(t, harness.Options{
		Services: []string{api.Intake, api.Status},
		Flags:    map[string][]string{harness.APIServer: {"--admission-control-config-file=" + write("config.yaml", config)}},
	})
	r.deploy("install", "--create-namespace")
	r.run()
	r.Apply(stampedPolicy)
	rollOut := func(args ...string) {
		r.helm(args...)
		check(t, r.UpdateWorkloads(t.Context()))
		r.Crash(api.Intake)
		r.Start(api.Intake)
	}
	upgrade := []string{"upgrade", "pawl", sandbox.ChartDir(root(t)), "--reuse-values", "--values", write("values.yaml", values)}
	wantVerdicts := func() {
		t.Helper()
		r.Eventually(func() error { return r.TryCreate(named("ConfigMap", "default", "good")) })
		r.Eventually(r.denies(named("ConfigMap", "default", "bad"), "no stamp"))
	}
	_, err := r.Run("kubectl", strings.Fields(strings.Replace(command, "=ca.crt", "="+filepath.Join(dir, "ca.crt"), 1))[1:]...)
	check(t, err)

	t.Log("An API server without a certificate is refused, and a rollback lets it in again.")
	rollOut(upgrade...)
	r.Eventually(r.denies(named("ConfigMap", "default", "good"), "certificate required"))
	r.Eventually(r.denies(strings.Replace(stampedPolicy, "stamped", "another", 1), "certificate required"))
	if !strings.Contains(r.Logs(api.Intake), "TLS handshake error") {
		t.Error("intake did not log the refusal")
	}
	rollOut("rollback", "pawl")
	wantVerdicts()

	t.Log("With its certificate, mutations, verdicts and edits of policies work.")
	write("kubeconfig.yaml", strings.Replace(kubeconfig, "pawl-intake."+r.Namespace+".svc", r.Webhook.Address, 1))
	r.Restart(harness.APIServer)
	wantVerdicts()
	rollOut(upgrade...)
	wantVerdicts()
	r.Apply(strings.Replace(stampedPolicy, "no stamp", "still no stamp", 1))
	r.Eventually(r.denies(named("ConfigMap", "default", "bad"), "still no stamp"))

	t.Log("Any other caller is refused.")
	secret, err := r.Typed.CoreV1().Secrets(r.Namespace).Get(t.Context(), api.CertificateSecretName, metav1.GetOptions{})
	check(t, err)
	caller, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: secret.Data["ca.crt"]}})
	check(t, err)
	r.Eventually(func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+r.Webhook.Address, nil)
		check(t, err)
		reply, err := caller.Do(request)
		if err == nil {
			_ = reply.Body.Close()
			t.Fatalf("a caller without a certificate got %s", reply.Status)
		}
		if !strings.Contains(err.Error(), "certificate required") { // the connection may be reset before the alert is read
			return err
		}
		return nil
	})
}
