# Builds the same bundle as `func deploy`, for `caddy-router manifests --image`.
FROM docker.io/library/node:24-alpine AS build
WORKDIR /src
COPY package.json package-lock.json tsconfig.json build.mjs ./
COPY functions functions
COPY eventing/generator eventing/generator
# This also runs the build, as the script `prepare`.
RUN npm ci

# The image gets the bundle alone, so a key or a .env in the clone cannot reach it.
FROM docker.io/library/node:24-alpine
WORKDIR /app
COPY package.json LICENSE ./
COPY --from=build /src/dist dist
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 1000
# The script `start` without npm, which would be a second process at each cold start.
CMD ["node", "--use-openssl-ca", "--max-semi-space-size=4", "--heap-growing-percent=50", "--liftoff-only", "dist/main.js", "serve"]
