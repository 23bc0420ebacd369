openapi: 3.1.0
info:
  title: pvebox
  version: "1"
  description: The HTTP side of `pvebox sync`. See http-api.md for access rules and examples.
servers:
  - url: http://127.0.0.1:9841
security:
  - bearer: []
  - basic: []
  - {}

paths:
  /api/v1/status:
    get:
      operationId: getStatus
      summary: What the daemon knows of each cluster. It sends no request to either side.
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Refused"}

  /api/v1/plan:
    get:
      operationId: getPlan
      summary: Read both sides now, and show what a pass would do.
      parameters:
        - {name: cluster, in: query, description: "Default: all.", schema: {type: string}}
      responses:
        "200":
          description: One report for each cluster. A cluster that could not be planned has `error` set.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        "404": {$ref: "#/components/responses/NoCluster"}
        "429":
          description: Another plan is being made.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Refused"}

  /api/v1/sync:
    post:
      operationId: sync
      summary: Ask for a pass, or accept a held plan.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cluster: {type: string, description: "Default: all."}
                accept: {type: string, description: The hash of a held plan.}
      responses:
        "202":
          description: A pass starts now, or after the one that is running.
          content:
            application/json:
              schema:
                type: object
                required: [queued]
                properties:
                  queued: {type: array, items: {type: string}}
        "404": {$ref: "#/components/responses/NoCluster"}
        "409":
          description: No held plan has that hash.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Refused"}

  /api/v1/definitions:
    get:
      operationId: listDefinitions
      summary: The saved definitions, by name.
      responses:
        "200":
          description: All records. One that cannot be used has `error` set.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Record"}}}}
        default: {$ref: "#/components/responses/DefinitionRefused"}
    post:
      operationId: addDefinition
      summary: Validate a definition and save it. It changes no VM.
      requestBody: {$ref: "#/components/requestBodies/Definition"}
      responses:
        "201":
          description: Saved.
          content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}
        default: {$ref: "#/components/responses/DefinitionRefused"}

  /api/v1/definitions/validate:
    post:
      operationId: validateDefinition
      summary: Validate a definition without saving it. A GET reads the definition named "validate".
      requestBody: {$ref: "#/components/requestBodies/Definition"}
      responses:
        "200":
          description: It is valid.
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: {$ref: "#/components/responses/DefinitionRefused"}

  /api/v1/definitions/{name}:
    get:
      operationId: getDefinition
      summary: One saved definition.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The record.
          content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}
        default: {$ref: "#/components/responses/DefinitionRefused"}

  /webhook:
    post:
      operationId: webhook
      summary: Wake a pass. Only the id of the NetBox request is read from the body.
      security: []
      parameters:
        - name: X-Hook-Signature
          in: header
          required: true
          description: The HMAC-SHA512 of the body, in hex.
          schema: {type: string}
      requestBody:
        content: {application/json: {schema: {type: object}}}
      responses:
        "200":
          description: 'The answer to the body `{"pvebox": "ping"}`, which doctor sends. It wakes no pass.'
          content: {application/json: {schema: {type: object, properties: {last_webhook: {type: string, format: date-time}}}}}
        "202": {description: Accepted.}
        default:
          description: A wrong signature (403), no secret set (404), a body over 4 MiB (413) or too many requests (429).
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  /healthz:
    get:
      operationId: health
      summary: Whether the process is up, and each running pass makes progress.
      security: []
      responses:
        "200": {description: It is healthy., content: {text/plain: {schema: {type: string}}}}
        "503": {description: A pass is stuck. Restart the process., content: {text/plain: {schema: {type: string}}}}

  /readyz:
    get:
      operationId: ready
      summary: Whether the latest pass of at least one cluster ran to its end.
      security: []
      responses:
        "200": {description: It did., content: {text/plain: {schema: {type: string}}}}
        "503": {description: It did not., content: {text/plain: {schema: {type: string}}}}

  /metrics:
    get:
      operationId: metrics
      summary: The series in metrics.md.
      security: []
      responses:
        "200": {description: Prometheus's text format., content: {text/plain: {schema: {type: string}}}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: PVEBOX_API_TOKEN.}
    basic: {type: http, scheme: basic, description: "Any user name, with PVEBOX_API_TOKEN as the password."}

  requestBodies:
    Definition:
      required: true
      description: At most 64 KiB. `pvebox schema definition` prints its schema.
      content: {application/yaml: {schema: {type: object}}}

  responses:
    DefinitionRefused:
      description: >-
        An Origin header (403), no such name (404), a name that is taken or a record that cannot be used (409),
        over 64 KiB (413), another content type (415), an invalid definition (422) or a failure of NetBox (502).
        Only the first fault is given.
        A wrong token or Host is refused as on the other routes.
      content:
        application/json:
          schema:
            oneOf:
              - {type: object, required: [error], properties: {error: {$ref: "#/components/schemas/Fault"}}}
              - {$ref: "#/components/schemas/Error"}
    NoCluster:
      description: There is no such cluster.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Refused:
      description: >-
        A bad body (400), a missing token (401), a request from another site or no token set
        beyond loopback (403), a body over 1 MiB (413) or an unknown Host (421).
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Fault:
      type: object
      required: [code, message, field]
      properties:
        code:
          type: string
          examples: [origin_refused, definition_not_found, definition_exists, definition_damaged, definition_newer_format,
            definition_too_large, unsupported_media_type, invalid_yaml, unknown_field, duplicate_field, missing_field,
            invalid_value, private_key, store_unavailable]
        message: {type: string}
        field: {type: string, examples: [spec.resources.cpu]}
        line: {type: integer}
    Summary:
      type: object
      required: [name, yaml, hash]
      properties:
        name: {type: string}
        yaml: {type: string, description: The canonical form.}
        hash: {type: string, description: "Its SHA-256, in hex."}
    Record:
      allOf: [{$ref: "#/components/schemas/Summary"}]
      required: [revision]
      properties:
        revision: {type: integer}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
        error: {$ref: "#/components/schemas/Fault"}
    Side: {type: string, enum: [proxmox, netbox]}
    SyncStatus: {type: string, enum: [mirrored, synced, pending-reboot, waiting, drifted, blocked, conflict, failed]}

    Status:
      type: object
      required: [version, started, clusters]
      properties:
        version: {type: string}
        started: {type: string, format: date-time}
        config_error: {type: string, description: Why the latest reload was refused.}
        clusters: {type: array, items: {$ref: "#/components/schemas/ClusterStatus"}}
    ClusterStatus:
      type: object
      description: Objects, holds, unread, guard and facts come from the latest pass that ran to its end.
      required: [name, schedule, dry_run, running, queued, objects, holds, unread, recent_changes]
      properties:
        name: {type: string}
        cluster_name: {type: string, description: "What the config, or else Proxmox, calls the cluster; left out until that is known."}
        schedule: {type: string}
        dry_run: {type: boolean}
        running: {type: boolean}
        queued: {type: boolean}
        progress: {type: string}
        last_pass: {$ref: "#/components/schemas/PassStatus"}
        last_success: {type: string, format: date-time}
        next_pass: {type: string, format: date-time}
        objects: {type: array, items: {$ref: "#/components/schemas/Count"}}
        holds: {type: array, items: {$ref: "#/components/schemas/Hold"}}
        unread: {type: array, items: {$ref: "#/components/schemas/Unread"}}
        guard: {$ref: "#/components/schemas/GuardHold"}
        facts: {$ref: "#/components/schemas/Facts"}
        tenants: {type: array, items: {$ref: "#/components/schemas/TenantUse"}}
        recent_changes: {type: array, maxItems: 100, description: Newest first., items: {$ref: "#/components/schemas/RecentChange"}}
    PassStatus:
      type: object
      required: [started, seconds, result, changes]
      properties:
        started: {type: string, format: date-time}
        seconds: {type: number}
        result: {type: string, enum: [ok, partial, failed]}
        changes: {type: integer}
        error: {type: string}
    RecentChange:
      allOf: [{$ref: "#/components/schemas/Change"}]
      required: [at]
      properties:
        at: {type: string, format: date-time}

    Plan:
      type: object
      required: [clusters]
      properties:
        clusters: {type: array, items: {$ref: "#/components/schemas/Report"}}
    Report:
      type: object
      required: [cluster, dry_run, started, seconds, changes, holds, unread, adoption, objects, unsettled]
      properties:
        cluster: {type: string}
        cluster_name: {type: string, description: "What the config, or else Proxmox, calls the cluster; left out until that is known."}
        dry_run: {type: boolean}
        started: {type: string, format: date-time}
        seconds: {type: number}
        error: {type: string, description: Why the pass stopped early.}
        changes: {type: [array, "null"], items: {$ref: "#/components/schemas/Change"}}
        holds: {type: [array, "null"], items: {$ref: "#/components/schemas/Hold"}}
        unread: {type: [array, "null"], items: {$ref: "#/components/schemas/Unread"}}
        guard: {$ref: "#/components/schemas/GuardHold"}
        adoption: {$ref: "#/components/schemas/Adoption"}
        objects: {type: [array, "null"], items: {$ref: "#/components/schemas/Count"}}
        unsettled: {type: boolean, description: Something is under way that a later pass will carry on.}
        token_expiry: {type: array, items: {$ref: "#/components/schemas/Expiry"}}
        facts: {$ref: "#/components/schemas/Facts"}
        tenants: {type: array, items: {$ref: "#/components/schemas/TenantUse"}}
    Facts:
      description: What a guest's row shows counts even if the pass could not read it again.
      type: object
      properties:
        backups: {type: array, items: {$ref: "#/components/schemas/GuestBackup"}}
        snapshots: {type: array, items: {$ref: "#/components/schemas/GuestSnapshots"}}
        replication: {type: array, items: {$ref: "#/components/schemas/GuestReplication"}}
        storages: {type: array, items: {$ref: "#/components/schemas/StorageUse"}}
        unread: {type: array, items: {$ref: "#/components/schemas/UnreadFacts"}}
    TenantUse:
      type: object
      required: [name, here, total]
      properties:
        name: {type: string, description: The tenant's slug.}
        here: {$ref: "#/components/schemas/Use"}
        total: {$ref: "#/components/schemas/Use"}
        quota: {$ref: "#/components/schemas/Use"}
    Use:
      description: Memory and disk are in MiB. What is left out is 0, and in a quota has no limit.
      type: object
      properties:
        guests: {type: integer}
        vcpus: {type: integer}
        memory: {type: integer}
        disk: {type: integer}
    GuestBackup:
      allOf: [{$ref: "#/components/schemas/Object"}]
      required: [state]
      properties:
        state: {type: string, enum: [none, scheduled, ok, overdue, failed]}
        last: {type: string, format: date-time, description: The day of the newest backup.}
    GuestSnapshots:
      allOf: [{$ref: "#/components/schemas/Object"}]
      required: [oldest]
      properties:
        oldest: {type: string, format: date-time, description: The day of the oldest snapshot.}
    GuestReplication:
      allOf: [{$ref: "#/components/schemas/Object"}]
      required: [failing]
      properties:
        failing: {type: boolean}
    StorageUse:
      type: object
      required: [name, used, total]
      properties:
        name: {type: string}
        node: {type: string, description: Absent for a shared storage.}
        used: {type: integer, description: In bytes.}
        total: {type: integer}
    UnreadFacts:
      type: object
      required: [group, reason]
      properties:
        group: {type: string, enum: [backups, ha, snapshots, replication, hardware, storages, platform]}
        reason: {type: string}
    Object:
      type: object
      required: [key, name]
      properties:
        key: {type: string, examples: [qemu/101, node/pve1]}
        name: {type: string}
        url: {type: string, description: The object's page in NetBox.}
    Change:
      allOf: [{$ref: "#/components/schemas/Object"}]
      required: [target, action]
      properties:
        target: {$ref: "#/components/schemas/Side"}
        action: {type: string, enum: [create, update, delete, adopt, orphan, start, stop, restart, migrate, destroy, download]}
        part: {type: string, examples: [interface net0]}
        fields: {type: array, items: {$ref: "#/components/schemas/FieldChange"}}
        note: {type: string}
    FieldChange:
      type: object
      required: [name, old, new]
      properties:
        name: {type: string}
        old: {type: string}
        new: {type: string}
        class: {type: string, enum: [in-place, in-place-reboot, grow-only, migrate, manual, immutable]}
        restart: {type: boolean}
        reason: {type: string}
    Hold:
      description: One with the status mirrored or synced is only a remark.
      allOf: [{$ref: "#/components/schemas/Object"}]
      required: [status, reason]
      properties:
        status: {$ref: "#/components/schemas/SyncStatus"}
        field: {type: string}
        reason: {type: string}
    Unread:
      type: object
      required: [what, reason]
      properties:
        what: {type: string}
        reason: {type: string}
    GuardHold:
      type: object
      required: [hash, reasons, changes]
      properties:
        hash: {type: string}
        reasons: {type: array, items: {type: string}}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
    Adoption:
      type: object
      properties:
        rows: {type: integer}
        names: {type: integer}
        statuses: {type: integer}
        primary_ips: {type: integer}
    Count:
      type: object
      required: [kind, status, count]
      properties:
        kind: {type: string}
        status: {$ref: "#/components/schemas/SyncStatus"}
        count: {type: integer}
    Expiry:
      type: object
      required: [side, at]
      properties:
        side: {$ref: "#/components/schemas/Side"}
        at: {type: string, format: date-time}
