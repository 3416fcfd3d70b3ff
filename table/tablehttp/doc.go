// Package tablehttp serves a table store over HTTP, so that a program in any language can read rows and
// follow changes, and a replica can clone. [Serve] runs a server; or mount [Handler] at any path of
// your own, which brings the TLS. [Source] is the replica's side.
//
//	GET    /tables
//	GET    /row?table=T&key=K
//	GET    /snapshot?table=T[&version=V][&lower=K][&upper=K]
//	GET    /changes?table=T&(from=V|cursor=C)[&wait=30s][&limit=N]
//	GET    /cursor?table=T&cursor=C
//	PUT    /cursor?table=T&cursor=C&next=V
//	DELETE /cursor?table=T&cursor=C
//	POST   /clone?table=T
//	POST   ?log=NAME
//
// The last is the route of package clonehttp. The two clones answer with an export, and the others with
// JSON lines. A snapshot and a page of changes end with {"end":true,"next":V}, where V is the version to
// ask for next. They hold only what a power cut cannot take back. docs/http.md is the manual.
package tablehttp
