# An unchanged HAProxy image that signs through its node's service. docs/containers.md says more.
# The Secret "site" has the RSA certificate and its key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: example
data:
  haproxy.cfg: |
    global
        ssl-mode-async
        # Twice the frontends' sum, or a busy process can crash.
        maxconn 4000

    frontend https
        mode http
        timeout client 30s
        maxconn 2000
        bind :8443 ssl crt /etc/site/site.pem
        http-request return status 200 content-type text/plain string "ok\n"
---
apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: provider
      image: registry.example.com/ossl-gpu:0.1.0
      command: [cp, /opt/ossl-gpu/gpu.so, /opt/ossl-gpu/openssl.cnf, /copy]
      securityContext: &confined
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: provider, mountPath: /copy}
  containers:
    - name: haproxy
      image: docker.io/library/haproxy:3.0-bookworm
      command: [haproxy, -W, -db, -f, /etc/example/haproxy.cfg]
      env:
        - {name: OPENSSL_CONF, value: /opt/ossl-gpu/openssl.cnf}
        # Setting this also allows offload under a seccomp filter.
        - {name: OSSL_GPU_SOCKET, value: /run/ossl-gpu/socket}
        # With hostUsers: false, "unmapped".
        - {name: OSSL_GPU_SERVICE_USER, value: "7440"}
      ports:
        - containerPort: 8443
      securityContext: *confined
      volumeMounts:
        - {name: provider, mountPath: /opt/ossl-gpu, readOnly: true}
        - {name: socket, mountPath: /run/ossl-gpu, readOnly: true}
        - {name: configuration, mountPath: /etc/example}
        - {name: site, mountPath: /etc/site}
  volumes:
    - {name: provider, emptyDir: {}}
    # The pod starts, and signs on its CPU, even before the service has come to the node.
    - {name: socket, hostPath: {path: /run/ossl-gpu-pods/default, type: DirectoryOrCreate}}
    - {name: configuration, configMap: {name: example}}
    - name: site
      secret:
        secretName: site
        items:
          - {key: tls.crt, path: site.pem}
          - {key: tls.key, path: site.pem.key}
