package forge

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWebhook(t *testing.T) {
	// The example in GitHub's documentation.
	const (
		secret    = "It's a Secret to Everybody"
		body      = "Hello, World!"
		signature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	)
	// The test vector of Standard Webhooks, after a signature by some other key.
	const (
		stampedSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
		stampedBody   = `{"test": 2432232314}`
		stampedAt     = 1614265330
	)
	type headers = map[string]string
	stamped := headers{
		"webhook-id":        "msg_p5jXN8AQM9LWM0D4loKWxJek",
		"webhook-timestamp": "1614265330",
		"webhook-signature": "v1,b3RoZXI= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
	}

	for name, test := range map[string]struct {
		method, secret, body string
		header               headers
		age                  time.Duration
		want                 int
	}{
		"GitHub":                     {secret: secret, body: body, header: headers{"X-Hub-Signature-256": "sha256=" + signature}, want: 202},
		"GitHub, altered":            {secret: secret, body: body + " ", header: headers{"X-Hub-Signature-256": "sha256=" + signature}, want: 401},
		"Gitea":                      {secret: secret, body: body, header: headers{"X-Gitea-Signature": signature}, want: 202},
		"Gitea, other secret":        {secret: "other", body: body, header: headers{"X-Gitea-Signature": signature}, want: 401},
		"GitLab token":               {secret: secret, header: headers{"X-Gitlab-Token": secret}, want: 202},
		"GitLab token, partial":      {secret: secret, header: headers{"X-Gitlab-Token": secret[:5]}, want: 401},
		"GitLab signature":           {secret: stampedSecret, body: stampedBody, header: stamped, age: time.Minute, want: 202},
		"GitLab signature, altered":  {secret: stampedSecret, body: "{}", header: stamped, want: 401},
		"GitLab signature, replayed": {secret: stampedSecret, body: stampedBody, header: stamped, age: time.Hour, want: 401},
		"no proof":                   {secret: secret, body: body, want: 401},
		"no secret":                  {header: headers{"X-Gitlab-Token": ""}, want: 401},
		"GET":                        {method: http.MethodGet, secret: secret, header: headers{"X-Gitlab-Token": secret}, want: 405},
		"too large":                  {secret: secret, body: strings.Repeat("x", maxDeliverySize+1), header: headers{"X-Gitlab-Token": secret}, want: 413},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Unix(stampedAt, 0)) + test.age)
				request := httptest.NewRequest(cmp.Or(test.method, http.MethodPost), "/webhook", strings.NewReader(test.body))
				for name, value := range test.header {
					request.Header.Set(name, value)
				}
				prompted := false
				response := httptest.NewRecorder()
				Webhook([]byte(test.secret), func() { prompted = true }).ServeHTTP(response, request)
				if response.Code != test.want || prompted != (test.want == http.StatusAccepted) {
					t.Errorf("status %d, prompted %v; want status %d", response.Code, prompted, test.want)
				}
			})
		})
	}
}
