package httpguard

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestWithoutATokenOnlyLoopbackIsServed(t *testing.T) {
	handler := loopbackOnly(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for host, allowed := range map[string]bool{
		"127.0.0.1:7420": true, "[::1]:7420": true, "localhost:7420": true,
		"0.0.0.0:7420": false, "localhost.invalid:7420": false, ":7420": false, "": false,
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, &http.Request{Host: host})
		if (response.Code == http.StatusOK) != allowed {
			t.Errorf("a request for %q got %d", host, response.Code)
		}
		if err := CheckAddress(host, ""); (err == nil) != allowed {
			t.Errorf("the address %q gave %v", host, err)
		}
		if err := CheckAddress(host, "token"); (err == nil) != (host != "") {
			t.Errorf("with a token, the address %q gave %v", host, err)
		}
	}
}
