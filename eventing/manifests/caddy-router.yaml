# Rendered from ../settings.yaml by npm run generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routepolicies.gitspace.caddy
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
spec:
  group: gitspace.caddy
  scope: Namespaced
  names:
    kind: RoutePolicy
    plural: routepolicies
    singular: routepolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Target
          type: string
          jsonPath: .spec.targetRefs[*].name
        - name: Enforce
          type: boolean
          jsonPath: .spec.enforce
        - name: Accepted
          type: string
          jsonPath: .status.conditions[?(@.type=="Accepted")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Accepted")].reason
        - name: Overridden
          type: string
          jsonPath: .status.conditions[?(@.type=="Overridden")].status
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Accepted")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Access rules, headers and sleep for the routes of Deployments
          type: object
          properties:
            spec:
              type: object
              properties:
                targetRefs:
                  description: "The workloads, as in `[{name: vscode}]`, with `kind: StatefulSet` if need be, or with `sectionName` one port. Without it, all"
                  type: array
                  items:
                    type: object
                    properties:
                      group:
                        description: The API group
                        type: string
                        enum:
                          - apps
                        default: apps
                      kind:
                        description: The kind
                        type: string
                        enum:
                          - Deployment
                          - StatefulSet
                        default: Deployment
                      namespace:
                        description: "Only in POLICY_NAMESPACE: makes an exception to its other policies"
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                        maxLength: 63
                      name:
                        description: The workload's name
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        maxLength: 253
                      sectionName:
                        description: One port only, by number or name
                        x-kubernetes-int-or-string: true
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                        minimum: 1
                        maximum: 65535
                    required:
                      - name
                  maxItems: 32
                  minItems: 1
                selector:
                  description: Chooses workloads by their labels, with `matchLabels` and `matchExpressions`
                  type: object
                  properties:
                    matchLabels:
                      description: Labels that all must match
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        type: string
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        maxLength: 63
                    matchExpressions:
                      description: Requirements that all must hold
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 317
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            description: For In and NotIn
                            type: array
                            items:
                              type: string
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              maxLength: 63
                            maxItems: 32
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: self.operator.endsWith('In') == (has(self.values) && size(self.values) > 0)
                            message: must have values for In and NotIn, and for no other operator
                      maxItems: 16
                  x-kubernetes-validations:
                    - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      message: must have matchLabels or matchExpressions
                namespaceSelector:
                  description: "Only in POLICY_NAMESPACE: chooses namespaces in the same way"
                  type: object
                  properties:
                    matchLabels:
                      description: Labels that all must match
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        type: string
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        maxLength: 63
                    matchExpressions:
                      description: Requirements that all must hold
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 317
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            description: For In and NotIn
                            type: array
                            items:
                              type: string
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              maxLength: 63
                            maxItems: 32
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: self.operator.endsWith('In') == (has(self.values) && size(self.values) > 0)
                            message: must have values for In and NotIn, and for no other operator
                      maxItems: 16
                  x-kubernetes-validations:
                    - rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                      message: must have matchLabels or matchExpressions
                enforce:
                  description: Narrower policies cannot change the fields that this one sets
                  type: boolean
                  default: false
                auth:
                  description: "Exactly one of `forward`, `basic` and `none: {}`, and perhaps `ignoreOwner: true`"
                  type: object
                  properties:
                    forward:
                      description: Asks a Service about each request
                      type: object
                      properties:
                        service:
                          description: A Service in the policy's namespace, with a cluster IP and a selector
                          type: string
                          pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                          maxLength: 63
                        port:
                          description: The Service's port, by number or name
                          x-kubernetes-int-or-string: true
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          minimum: 1
                          maximum: 65535
                        path:
                          description: The path that Caddy asks
                          type: string
                          pattern: ^/[!-"$-~]*$
                          maxLength: 2048
                          default: /
                        copyHeaders:
                          description: Headers of its answer that the Pod gets. One that is missing arrives empty
                          type: array
                          items:
                            type: string
                            pattern: ^[A-Za-z][A-Za-z0-9-]{0,127}$
                            maxLength: 128
                            x-kubernetes-validations:
                              - rule: "!self.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$')"
                                message: must not be one of connection, content-length, transfer-encoding, upgrade
                          maxItems: 32
                        stripCookies:
                          description: Cookies that no Pod gets. One `*` may stand for any text
                          type: array
                          items:
                            type: string
                            pattern: ^([A-Za-z0-9_.-]+|[A-Za-z0-9_.-]*[*][A-Za-z0-9_.-]*)$
                            maxLength: 128
                          maxItems: 16
                          default:
                            - _oauth2_proxy*
                            - authelia_session
                            - authentik_proxy_*
                            - tinyauth-session*
                            - VouchCookie*
                        signInURL:
                          description: Where a 401 sends a browser, with the way back in `rd`
                          type: string
                          pattern: ^https?://[A-Za-z0-9.:-]+([/?][!-"$-~]*)?$
                          maxLength: 2048
                        allowPreflight:
                          description: Lets a CORS preflight pass without auth
                          type: boolean
                        ownership:
                          description: Admits only a workload's owner, and those it is shared with
                          type: object
                          properties:
                            userHeader:
                              description: The header of the auth service's answer that names the user
                              type: string
                              pattern: ^[A-Za-z][A-Za-z0-9-]{0,127}$
                              maxLength: 128
                              x-kubernetes-validations:
                                - rule: "!self.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$')"
                                  message: must not be one of connection, content-length, transfer-encoding, upgrade
                              default: X-Auth-Request-Email
                            groupsHeader:
                              description: The header that lists the user's groups
                              type: string
                              pattern: ^[A-Za-z][A-Za-z0-9-]{0,127}$
                              maxLength: 128
                              x-kubernetes-validations:
                                - rule: "!self.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$')"
                                  message: must not be one of connection, content-length, transfer-encoding, upgrade
                              default: X-Auth-Request-Groups
                            allowPublic:
                              description: Lets whoever edits a workload open a port to everyone
                              type: boolean
                              default: false
                            deny:
                              description: Users, and groups as `group:NAME`, who are refused even as owner
                              type: array
                              items:
                                type: string
                                pattern: "[^ ]"
                                maxLength: 264
                              maxItems: 128
                            groupsSeparator:
                              description: "What stands between those groups, if not a comma: a bar, a semicolon or a space"
                              type: string
                              enum:
                                - ","
                                - "|"
                                - ;
                                - " "
                            home:
                              description: "Only in POLICY_NAMESPACE: the host of a page that lists each visitor's workspaces"
                              type: string
                              pattern: ^ *([Hh][Tt][Tt][Pp][Ss]?://)?[^ /:*]+/? *$
                              maxLength: 264
                          nullable: true
                        signOutURL:
                          description: Where a refused visitor can sign out, with the way back in `rd`
                          type: string
                          pattern: ^https?://[A-Za-z0-9.:-]+([/?][!-"$-~]*)?$
                          maxLength: 2048
                        recheck:
                          description: Closes a WebSocket after this long, so that it must pass auth again. From `5s`, and `15m` under `ownership`
                          type: string
                          maxLength: 32
                          x-kubernetes-validations:
                            - rule: self.matches('^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$') && duration(self.replace(' ', '').lowerAscii()) >= duration('5s')
                              message: must be a duration such as 30m or 1h30m, of 5s or more
                      required:
                        - service
                        - port
                    basic:
                      description: Asks for a name and a password
                      type: object
                      properties:
                        users:
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                type: string
                                pattern: ^[^:\\]+$
                                maxLength: 128
                              bcrypt:
                                type: string
                                maxLength: 60
                                x-kubernetes-validations:
                                  - rule: self.matches('^[$]2[aby][$](0[4-9]|1[0-4])[$][./A-Za-z0-9]{53}$')
                                    message: must be a bcrypt hash of cost 14 or less
                            required:
                              - name
                              - bcrypt
                          maxItems: 32
                          minItems: 1
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                      required:
                        - users
                    none:
                      description: Admits everyone
                      type: object
                    ignoreOwner:
                      description: Serves a workload that has an owner or a share without checking them
                      type: boolean
                  x-kubernetes-validations:
                    - rule: "[has(self.forward), has(self.basic), has(self.none)].exists_one(set, set)"
                      message: must have exactly one of forward, basic and none
                    - rule: "!(has(self.ignoreOwner) && self.ignoreOwner && has(self.forward) && has(self.forward.ownership))"
                      message: cannot have both ignoreOwner and forward.ownership
                allowCIDRs:
                  description: The addresses that may enter. Others get 403
                  type: array
                  items:
                    type: string
                    maxLength: 49
                    x-kubernetes-validations:
                      - rule: isCIDR(self) || isIP(self)
                        message: must be an address or a CIDR
                  maxItems: 64
                  minItems: 1
                requestHeaders:
                  description: "Edits to the Pod's request, as in `{set: {X-Team: a}, remove: [X-Debug]}`"
                  type: object
                  properties:
                    set:
                      description: Names and values, which are plain text
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        type: string
                        maxLength: 2048
                        pattern: ^[^\x00-\x1f\x7f]*$
                      x-kubernetes-validations:
                        - rule: self.all(name, name.matches('^[A-Za-z][A-Za-z0-9-]{0,127}$') && !name.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$'))
                          message: header names hold only letters, digits and hyphens, and must not be one of connection, content-length, transfer-encoding, upgrade
                    remove:
                      description: Names
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z][A-Za-z0-9-]{0,127}$
                        maxLength: 128
                        x-kubernetes-validations:
                          - rule: "!self.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$')"
                            message: must not be one of connection, content-length, transfer-encoding, upgrade
                      maxItems: 32
                responseHeaders:
                  description: The same for the response
                  type: object
                  properties:
                    set:
                      description: Names and values, which are plain text
                      type: object
                      maxProperties: 32
                      additionalProperties:
                        type: string
                        maxLength: 2048
                        pattern: ^[^\x00-\x1f\x7f]*$
                      x-kubernetes-validations:
                        - rule: self.all(name, name.matches('^[A-Za-z][A-Za-z0-9-]{0,127}$') && !name.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$'))
                          message: header names hold only letters, digits and hyphens, and must not be one of connection, content-length, transfer-encoding, upgrade
                    remove:
                      description: Names
                      type: array
                      items:
                        type: string
                        pattern: ^[A-Za-z][A-Za-z0-9-]{0,127}$
                        maxLength: 128
                        x-kubernetes-validations:
                          - rule: "!self.matches('^(?i)(connection|content-length|transfer-encoding|upgrade)$')"
                            message: must not be one of connection, content-length, transfer-encoding, upgrade
                      maxItems: 32
                maxRequestBody:
                  description: A size such as `100Mi`. A larger body gets 413
                  x-kubernetes-int-or-string: true
                  pattern: ^[0-9]{1,12}([.][0-9]{1,6})?([kKMGT]i?)?$
                  minimum: 1
                  x-kubernetes-validations:
                    - rule: type(self) == int || !self.matches('^[0.]+[A-Za-z]*$')
                      message: must not be zero
                startingPage:
                  description: While no Pod is Ready, answer 503 with a page that reloads itself
                  type: boolean
                sleep:
                  description: Scales an idle workload to zero, and wakes it on a request
                  type: object
                  properties:
                    after:
                      description: Idle this long, the workload is scaled to zero. From `5s`
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$') && duration(self.replace(' ', '').lowerAscii()) >= duration('5s')
                          message: must be a duration such as 30m or 1h30m, of 5s or more
                    ignorePaths:
                      description: Paths that neither wake it nor keep it awake. One may end in `*`
                      type: array
                      items:
                        type: string
                        pattern: ^/[A-Za-z0-9._~:@=/-]*[*]?$
                        maxLength: 2048
                      maxItems: 32
                    holdFor:
                      description: How long a request may wait for the Pod, up to `4m`
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$') && duration(self.replace(' ', '').lowerAscii()) >= duration('1s') && duration(self.replace(' ', '').lowerAscii()) <= duration('240s')
                          message: must be a duration such as 30m or 1h30m, from 1s to 240s
                      default: 60s
                    maxAwake:
                      description: Open sockets alone keep it awake no longer than this after its last request
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^ *([0-9]{1,5}([.][0-9]{1,3})? *[smhSMH] *){1,3}$') && duration(self.replace(' ', '').lowerAscii()) >= duration('5s')
                          message: must be a duration such as 30m or 1h30m, of 5s or more
                    together:
                      description: Its workloads in one namespace sleep and wake as one
                      type: boolean
                    awake:
                      description: Hours in which nothing sleeps, each such as `Mon-Fri 08:30-19:00`
                      type: array
                      items:
                        type: string
                        maxLength: 128
                      maxItems: 16
                    timeZone:
                      description: The IANA name of the zone of those hours. UTC without it
                      type: string
                      maxLength: 64
                  required:
                    - after
              x-kubernetes-validations:
                - rule: "!has(self.sleep) || !has(self.targetRefs) || self.targetRefs.all(ref, !has(ref.sectionName))"
                  message: sleep is for whole workloads, so no ref may have a sectionName
                - rule: "!has(self.selector) || !(has(self.targetRefs) || (has(self.enforce) && self.enforce))"
                  message: selector goes with neither targetRefs nor enforce, since tenants write their own labels
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                        format: int64
                      lastTransitionTime:
                        type: string
                        format: date-time
                    required:
                      - type
                      - status
                  maxItems: 8
          required:
            - spec
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: caddy-router
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caddy-router:caddy-system
  namespace: default
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: default
rules:
  - apiGroups:
      - apps
    resources:
      - deployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - services
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - gitspace.caddy
    resources:
      - routepolicies
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - deployments/status
    verbs:
      - patch
  - apiGroups:
      - apps
    resources:
      - replicasets/status
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - create
  - apiGroups:
      - gitspace.caddy
    resources:
      - routepolicies/status
    verbs:
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caddy-router:caddy-system
  namespace: default
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: caddy-router:caddy-system
subjects:
  - kind: ServiceAccount
    name: caddy-router
    namespace: caddy-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caddy-router:caddy-system
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: caddy-system
rules:
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
      - create
      - patch
    resourceNames:
      - caddy-router
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caddy-router:caddy-system
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: caddy-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: caddy-router:caddy-system
subjects:
  - kind: ServiceAccount
    name: caddy-router
    namespace: caddy-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: caddy-router:caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
rules:
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
    resourceNames:
      - default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: caddy-router:caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: caddy-router:caddy-system
subjects:
  - kind: ServiceAccount
    name: caddy-router
    namespace: caddy-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: caddy-router-source
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caddy-router-source:caddy-system
  namespace: default
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: default
rules:
  - apiGroups:
      - apps
    resources:
      - deployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - services
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - gitspace.caddy
    resources:
      - routepolicies
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caddy-router-source:caddy-system
  namespace: default
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: caddy-router-source:caddy-system
subjects:
  - kind: ServiceAccount
    name: caddy-router-source
    namespace: caddy-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caddy-router-source:caddy-system
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: caddy-system
rules:
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caddy-router-source:caddy-system
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: caddy-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: caddy-router-source:caddy-system
subjects:
  - kind: ServiceAccount
    name: caddy-router-source
    namespace: caddy-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: caddy-router
  namespace: caddy-system
  annotations:
    gitspace.caddy/inventory: b0709175625d1fc8
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
data:
  BASE_DOMAIN: example.com
  NAMESPACES: default
  CADDY_POD_SELECTOR: app.kubernetes.io/name=caddy-router-proxy
  CADDY_NAMESPACE: caddy-system
  CADDY_ADMIN_PORT: "2020"
  CADDY_SERVER_NAME: public
  ROUTER_NAMESPACE: caddy-system
  FUNCTION_URL: http://caddy-router.caddy-system.svc
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: caddy-router
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: caddy-router-proxy
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    app.kubernetes.io/name: caddy-router-proxy
data:
  Caddyfile: |
    {
    	admin localhost:2019
    	persist_config off
    	shutdown_delay 5s
    	http_port 8080
    	auto_https off
    	log {
    		exclude admin.api
    	}
    	servers :8080 {
    		name public
    		protocols h1
    		enable_full_duplex
    		max_header_size 32KiB
    		timeouts {
    			read_header 10s
    		}
    	}
    	servers {
    		max_header_size 32KiB
    		timeouts {
    			read_header 10s
    		}
    	}
    }

    (nothing-here) {
    	@browser {
    		header Accept *text/html*
    		header !Upgrade
    		vars {header.Sec-Fetch-Mode} "" navigate
    	}
    	handle @browser {
    		header Content-Type "text/html; charset=utf-8"
    		header Cache-Control no-store
    		respond {file./etc/caddy/nothing-here.html} 404
    	}
    	respond "Nothing is running at this host." 404
    }

    :8080 {
    	@empty header Host ready.caddy-router.invalid
    	handle @empty {
    		reverse_proxy http://caddy-router.caddy-system.svc:80 {
    			method GET
    			rewrite /fill?
    			header_up -*
    			header_up Host caddy-router.caddy-system.svc
    			unhealthy_request_count 1
    			unhealthy_status 2xx 3xx 4xx 5xx
    			fail_duration 1s
    			transport http {
    				keepalive off
    				response_header_timeout 2s
    			}
    			handle_response {
    				respond "Nothing is running at this host." 404
    			}
    		}
    	}
    	handle_errors {
    		@probe header Host ready.caddy-router.invalid
    		respond @probe "Nothing is running at this host." 404
    	}
    	import nothing-here
    }

    :2020 {
    	@admitted {
    		header Authorization "Bearer {file./etc/caddy-token/CADDY_ADMIN_TOKEN}"
    		not vars {file./etc/caddy-token/CADDY_ADMIN_TOKEN} ""
    	}
    	handle @admitted {
    		handle /function {
    			reverse_proxy {http.request.uri.query.address} {
    				method GET
    				rewrite /installation?
    				header_up -*
    				header_up Host {query.host}
    				transport http {
    					keepalive off
    					dial_timeout 2s
    				}
    				@refused status 3xx 4xx 5xx
    				handle_response @refused {
    					respond "status {rp.status_code}"
    				}
    			}
    		}
    		vars caddy_router_table "{$CADDY_ROUTER_TABLE}"
    		handle_path /table/* {
    			reverse_proxy unix//run/caddy-table/admin.sock {
    				header_up Host localhost
    				header_up -Authorization
    				lb_retries 3
    				transport http {
    					keepalive off
    					compression off
    				}
    			}
    		}
    		handle /id/k8s-* {
    			reverse_proxy unix//run/caddy-table/admin.sock {
    				header_up Host localhost
    				header_up -Authorization
    				lb_retries 3
    				transport http {
    					keepalive off
    					compression off
    				}
    			}
    		}
    		handle {
    			reverse_proxy localhost:2019 {
    				header_up Host localhost:2019
    				header_up -Authorization
    				transport http {
    					compression off
    				}
    			}
    		}
    	}
    	handle_errors {
    		respond /function "error: {err.message}" 200
    	}
    	respond "The admin token is missing or wrong." 401
    }
  table.caddyfile: |
    {
    	admin unix//run/caddy-table/admin.sock
    	persist_config off
    	auto_https off
    	storage_check off
    	storage_clean_interval off
    	log {
    		exclude admin.api
    	}
    	servers unix//run/caddy-table/lookup.sock {
    		name table
    		protocols h1
    	}
    }

    http:// {
    	bind unix//run/caddy-table/lookup.sock
    	@empty header Host ready.caddy-router.invalid
    	handle @empty {
    		reverse_proxy http://caddy-router.caddy-system.svc:80 {
    			method GET
    			rewrite /fill?
    			header_up -*
    			header_up Host caddy-router.caddy-system.svc
    			unhealthy_request_count 1
    			unhealthy_status 2xx 3xx 4xx 5xx
    			fail_duration 1s
    			transport http {
    				keepalive off
    				response_header_timeout 2s
    			}
    			handle_response {
    				respond "Nothing is running at this host." 404
    			}
    		}
    	}
    	handle_errors {
    		@probe header Host ready.caddy-router.invalid
    		respond @probe "Nothing is running at this host." 404
    	}
    	respond "The host table is empty." 503
    }

    :2022 {
    	respond "alive"
    }
  nothing-here.html: '<!doctype html> <html lang="en"> <meta charset="utf-8"> <meta name="viewport" content="width=device-width, initial-scale=1"> <link rel="icon" href="data:,"> <title>Nothing is running here</title> <style> :root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2130; --soft: #555e72; --line: #e2e5ec } @media (prefers-color-scheme: dark) { :root { --page: #11141b; --card: #1b202b; --text: #eef1f7; --soft: #a3acbf; --line: #2c3343 } } body { margin: 0; min-height: 100vh; display: grid; place-items: center; background: var(--page); color: var(--text); font: 16px/1.5 system-ui, sans-serif } main { box-sizing: border-box; width: min(28rem, 100vw - 2rem); padding: 2.25rem 2rem; border: 1px solid var(--line); border-radius: 1rem; background: var(--card); text-align: center } h1 { margin: 0 0 .5rem; font-size: 1.3rem; line-height: 1.3; text-wrap: balance } p { margin: 0; color: var(--soft); text-wrap: pretty } samp { display: block; margin-top: 1.25rem; padding: .6rem .75rem; border-radius: .5rem; background: var(--page); font-size: .85rem; overflow-wrap: anywhere } samp:empty { display: none } a, button { display: inline-block; margin-top: 1.5rem; padding: .55rem 1.25rem; border: 0; border-radius: .5rem; background: #2f62d6; color: #fff; font: inherit; font-weight: 600; text-decoration: none; cursor: pointer } div { width: 3rem; height: 4px; margin: 0 auto 1.5rem; overflow: hidden; border-radius: 2px; background: var(--soft) } .broken div { background: #e5484d } .home { width: min(44rem, 100vw - 2rem); margin: 1rem 0; padding: 1.75rem min(2rem, 5vw) } .home div { display: none } .waiting div { width: 9rem; background: var(--line) } .waiting div::after { content: ""; display: block; width: 40%; height: 100%; border-radius: 2px; background: #3b74f0; animation: slide 2s ease-in-out infinite } @keyframes slide { from { transform: translateX(-100%) } to { transform: translateX(250%) } } @media (prefers-reduced-motion: reduce) { .waiting div::after { animation: none } } </style> <main class="closed"><div></div><h1>Nothing is running here</h1><p>Check the address. If it is right, the workspace is stopped or not ready yet.</p><samp></samp><button onclick="location.reload()">Try again</button></main> </html>'
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: caddy-router-proxy
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    app.kubernetes.io/name: caddy-router-proxy
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: caddy-router-proxy
  policyTypes:
    - Ingress
  ingress:
    - ports:
        - port: 8080
    - from:
        - podSelector:
            matchLabels:
              serving.knative.dev/service: caddy-router
      ports:
        - port: 2020
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: caddy-router-proxy
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    app.kubernetes.io/name: caddy-router-proxy
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: caddy-router-proxy
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: caddy-router-proxy
      annotations:
        gitspace.caddy/caddyfile: 6e96283f28b62e38
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: caddy-router-proxy
          matchLabelKeys:
            - pod-template-hash
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: host-table
          image: docker.io/library/caddy:2.11.9
          restartPolicy: Always
          command:
            - caddy
            - run
            - --config
            - /etc/caddy/table.caddyfile
          livenessProbe:
            httpGet:
              port: 2022
              path: /
            periodSeconds: 1
            timeoutSeconds: 2
            initialDelaySeconds: 15
            failureThreshold: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - name: caddyfile
              mountPath: /etc/caddy
            - name: data
              mountPath: /data
            - name: config
              mountPath: /config
            - name: sockets
              mountPath: /run/caddy-table
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
              add:
                - NET_BIND_SERVICE
      containers:
        - name: caddy
          image: docker.io/library/caddy:2.11.9
          command:
            - caddy
            - run
            - --config
            - /etc/caddy/Caddyfile
          env:
            - name: CADDY_ROUTER_TABLE
              value: unix//run/caddy-table/lookup.sock
            - name: GODEBUG
              value: adaptivestackstart=0
          ports:
            - name: http
              containerPort: 8080
            - name: https
              containerPort: 8443
            - name: admin
              containerPort: 2020
          readinessProbe:
            httpGet:
              scheme: HTTP
              port: 8080
              path: /
              httpHeaders:
                - name: Host
                  value: ready.caddy-router.invalid
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 2
          lifecycle:
            preStop:
              exec:
                command:
                  - sleep
                  - "5"
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - name: caddyfile
              mountPath: /etc/caddy
            - name: token
              mountPath: /etc/caddy-token
            - name: data
              mountPath: /data
            - name: config
              mountPath: /config
            - name: sockets
              mountPath: /run/caddy-table
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
              add:
                - NET_BIND_SERVICE
      volumes:
        - name: caddyfile
          configMap:
            name: caddy-router-proxy
        - name: token
          secret:
            secretName: caddy-router
        - name: data
          emptyDir: {}
        - name: config
          emptyDir: {}
        - name: sockets
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: caddy-router-proxy
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    app.kubernetes.io/name: caddy-router-proxy
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: caddy-router-proxy
  ports:
    - name: http
      port: 80
      targetPort: 8080
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: caddy-router
  namespace: caddy-system
  annotations:
    messaging.knative.dev/async-handler: "true"
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: caddy-router-workloads
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
spec:
  mode: Resource
  serviceAccountName: caddy-router-source
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
          - default
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      selector:
        matchExpressions:
          - key: serving.knative.dev/service
            operator: DoesNotExist
    - apiVersion: v1
      kind: Pod
      selector:
        matchExpressions:
          - key: serving.knative.dev/service
            operator: DoesNotExist
    - apiVersion: v1
      kind: Service
      selector:
        matchExpressions:
          - key: serving.knative.dev/service
            operator: DoesNotExist
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: caddy-router
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: caddy-router-policies
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
spec:
  mode: Resource
  serviceAccountName: caddy-router-source
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
          - default
  resources:
    - apiVersion: gitspace.caddy/v1alpha1
      kind: RoutePolicy
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: caddy-router
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: caddy-router-caddy
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
spec:
  mode: Resource
  serviceAccountName: caddy-router-source
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
          - caddy-system
  resources:
    - apiVersion: v1
      kind: Pod
      selector:
        matchExpressions:
          - key: app.kubernetes.io/name
            operator: In
            values:
              - caddy-router-proxy
    - apiVersion: v1
      kind: Pod
      selector:
        matchExpressions:
          - key: eventing.knative.dev/sourceName
            operator: In
            values:
              - caddy-router-workloads
              - caddy-router-policies
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: caddy-router
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: caddy-router
  namespace: caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
spec:
  schedule: "*/5 * * * *"
  sink:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: caddy-router
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: caddy-router-ns-default
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: default
  namespace: caddy-system
spec:
  broker: caddy-router
  filter: {}
  filters:
    - exact:
        namespace: default
    - prefix:
        type: dev.knative.apiserver.
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: caddy-router
  delivery:
    retry: 8
    backoffPolicy: exponential
    backoffDelay: PT0.5S
    timeout: PT30S
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: caddy-router-ns-caddy-system
  labels:
    app.kubernetes.io/part-of: caddy-router
    app.kubernetes.io/version: 1.0.0
    gitspace.caddy/namespace: caddy-system
  namespace: caddy-system
spec:
  broker: caddy-router
  filter: {}
  filters:
    - exact:
        namespace: caddy-system
    - prefix:
        type: dev.knative.apiserver.
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: caddy-router
  delivery:
    retry: 8
    backoffPolicy: exponential
    backoffDelay: PT0.5S
    timeout: PT30S
