// Package pod does the part of a kubelet's job that turns a Pod's spec into arguments, environment and files.
package pod

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"pawl/deploy/sandbox/chart"
)

var reference = regexp.MustCompile(`\$\([A-Za-z_][A-Za-z0-9_]*\)`)

// Container is a Pod's first container with every reference resolved.
type Container struct {
	Args []string
	// Env holds NAME=value entries.
	Env []string
	// Files holds what is mounted from Secrets and ConfigMaps, by absolute path.
	Files map[string]string

	mounts []string
}

// Resolve reads the Secrets and ConfigMaps that the spec refers to from objects.
func Resolve(name string, spec *corev1.PodSpec, objects chart.Objects) (*Container, error) {
	source := spec.Containers[0]
	container := &Container{Files: map[string]string{}}
	variables := map[string]string{}
	expand := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(match string) string {
			if value, ok := variables[match]; ok {
				return value
			}
			return match
		})
	}
	for _, variable := range source.Env {
		value := expand(variable.Value)
		if variable.ValueFrom != nil {
			var err error
			if value, err = lookUp(name, &source, variable.ValueFrom, objects); err != nil {
				return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
			}
		}
		variables["$("+variable.Name+")"] = value
		container.Env = append(container.Env, variable.Name+"="+value)
	}
	for _, arg := range source.Args {
		container.Args = append(container.Args, expand(arg))
	}
	for _, mount := range source.VolumeMounts {
		for _, volume := range spec.Volumes {
			if volume.Name != mount.Name {
				continue
			}
			if err := container.mount(mount.MountPath, volume, objects); err != nil {
				return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
			}
		}
	}
	return container, nil
}

func lookUp(pod string, container *corev1.Container, from *corev1.EnvVarSource, objects chart.Objects) (string, error) {
	switch {
	case from.SecretKeyRef != nil:
		return SecretValue(objects, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
	case from.ConfigMapKeyRef != nil:
		var configMap corev1.ConfigMap
		err := objects.Find("ConfigMap", from.ConfigMapKeyRef.Name, &configMap)
		value, ok := configMap.Data[from.ConfigMapKeyRef.Key]
		if err == nil && !ok {
			err = fmt.Errorf("the ConfigMap %q has no key %q", configMap.Name, from.ConfigMapKeyRef.Key)
		}
		return value, err
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.name":
		return pod, nil
	case from.ResourceFieldRef != nil && from.ResourceFieldRef.Resource == "limits.memory":
		if limit := container.Resources.Limits.Memory(); !limit.IsZero() {
			return strconv.FormatInt(limit.Value(), 10), nil
		}
		return "", nil
	}
	return "", fmt.Errorf("the sandbox cannot resolve %s", from)
}

// SecretValue reads one key of a Secret.
func SecretValue(objects chart.Objects, name, key string) (string, error) {
	var secret corev1.Secret
	if err := objects.Find("Secret", name, &secret); err != nil {
		return "", err
	}
	value, ok := secret.Data[key]
	if !ok {
		return "", fmt.Errorf("the Secret %q has no key %q", name, key)
	}
	return string(value), nil
}

func (c *Container) mount(path string, volume corev1.Volume, objects chart.Objects) error {
	c.mounts = append(c.mounts, path)
	switch {
	case volume.ConfigMap != nil:
		var configMap corev1.ConfigMap
		err := objects.Find("ConfigMap", volume.ConfigMap.Name, &configMap)
		for key, value := range configMap.Data {
			c.Files[path+"/"+key] = value
		}
		return err
	case volume.Secret != nil && len(volume.Secret.Items) > 0:
		for _, item := range volume.Secret.Items {
			value, err := SecretValue(objects, volume.Secret.SecretName, item.Key)
			if err != nil {
				return err
			}
			c.Files[path+"/"+item.Path] = value
		}
		return nil
	case volume.Secret != nil:
		var secret corev1.Secret
		err := objects.Find("Secret", volume.Secret.SecretName, &secret)
		for key, value := range secret.Data {
			c.Files[path+"/"+key] = string(value)
		}
		return err
	}
	return fmt.Errorf("the sandbox cannot mount %s", volume.String())
}

// Unpack writes the files under root, and rewrites the arguments and files that name them to match.
func (c *Container) Unpack(root string) error {
	var pairs []string
	for _, mount := range c.mounts {
		pairs = append(pairs, mount+"/", root+mount+"/")
	}
	moved := strings.NewReplacer(pairs...)
	for i, arg := range c.Args {
		c.Args[i] = moved.Replace(arg)
	}
	for path, content := range c.Files {
		if err := os.MkdirAll(filepath.Dir(root+path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(root+path, []byte(moved.Replace(content)), 0o600); err != nil {
			return err
		}
	}
	return nil
}
